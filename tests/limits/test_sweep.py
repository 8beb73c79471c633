from tests.tools.test_experiments import experiments


def test_the_sweep_measures_each_step_at_both_sizes(patched_build, tmp_path):
    record = experiments(tmp_path, "sweep", "--job", "flows")
    added = {s["size"]: s for s in record["samples"] if "add-flows" in s["case"] and "size" in s}
    assert added.keys() == {5000, 50_000}
    assert 0 < added[5000]["peak_mb"] < added[50_000]["peak_mb"]
    assert record["worst_growth_of_seconds"] >= added[50_000]["seconds"] / added[5000]["seconds"]
