from pathlib import Path

from evs_tools import process
from evs_tools.cc import compile_c


def test_a_set_outlasts_the_batches_that_began_before_its_deletion():
    """Such a batch may hold a rule that has since been replaced, and would pass unjudged."""
    program = compile_c("deletion", [Path(__file__).with_name("deletion.c")])
    assert process.run(program).split() == ["there", "gone"]
