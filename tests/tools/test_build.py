import io
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from evs_tools import cache, ovs_tree, paths, process, releases
from evs_tools.build import build
from evs_tools.cc import compile_c
from evs_tools.errors import EvsError

PATCH = "--- a/a.c\n+++ b/a.c\n@@ -1 +1 @@\n-stock\n+patched\n"


def tarball(path, version="3.1.0"):
    files = {"configure.ac": f"AC_INIT(openvswitch, {version}, x)\n", "a.c": "stock\n"}
    with tarfile.open(path, "w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"openvswitch-{version}/{name}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return path


@pytest.fixture
def ours(tmp_path, monkeypatch):
    """A small ovs-patches/, and an empty cache."""
    root = tmp_path / "ovs-patches"
    files = {
        "3.1/series": "# Comment\none.patch\n",
        "3.1/one.patch": PATCH,
        "engine/e.h": "#define ANSWER 1\nint answer(void);\n",
        "engine/e.c": '#include "e.h"\nint answer(void) { return ANSWER; }\n',
        "glue/g.c": "",
        "glue/ofproto-g.c": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for name, path in (("PATCHES", root), ("ENGINE", root / "engine"), ("GLUE", root / "glue")):
        monkeypatch.setattr(paths, name, path)
    monkeypatch.setenv("EVS_CACHE", str(tmp_path / "cache"))
    return root


def test_work_tree_follows_the_sources(ours, tmp_path):
    tree, source = tmp_path / "tree", tarball(tmp_path / "ovs.tar.gz")
    ovs_tree.update(tree, source, patched=True)
    assert (tree / "a.c").read_text() == "patched\n"
    assert (tree / "evs/automake.mk").read_text().splitlines()[-2:] == [
        "lib_libopenvswitch_la_SOURCES += evs/glue/g.c",
        "ofproto_libofproto_la_SOURCES += evs/glue/ofproto-g.c",
    ]

    for file in tree.rglob("*.[ch]"):
        os.utime(file, (1, 1))
    (ours / "engine/e.c").write_text("edited")
    (ours / "glue/g.c").unlink()
    (ours / "3.1/series").write_text("")
    ovs_tree.update(tree, source, patched=True)
    assert {f.name for f in tree.rglob("*.[ch]") if f.stat().st_mtime > 1} == {"a.c", "e.c"}
    assert (tree / "a.c").read_text() == "stock\n"
    assert not (tree / "evs/glue/g.c").exists()


def test_wrong_sources_are_named(ours, tmp_path):
    with pytest.raises(EvsError, match=r"no patches for Open vSwitch 2\.17 \(supported: 3\.1, "):
        build(source=tarball(tmp_path / "old.tar.gz", "2.17.9"))
    with pytest.raises(EvsError, match="not the source of"):
        build(source=tarball(tmp_path / "other.tar.gz", "x"))
    with pytest.raises(EvsError, match="openvswitch-source"):
        build(source=tmp_path / "missing.tar.gz")


def test_each_release_has_a_series_and_each_series_a_release():
    assert sorted(s.parent.name for s in paths.PATCHES.glob("*/series")) == [*releases.RELEASES]
    with pytest.raises(EvsError, match=r"no patches for Open vSwitch 3\.3"):
        build(source="3.3")


def test_a_directory_serves_as_a_tarball_does(ours, tmp_path):
    source, tree = tmp_path / "source", tmp_path / "tree"
    ovs_tree.update(source, tarball(tmp_path / "ovs.tar.gz"), patched=False)
    before = releases.fingerprint(source)
    ovs_tree.update(tree, releases.locate(source), patched=True)
    assert [(d / "a.c").read_text() for d in (source, tree)] == ["stock\n", "patched\n"]
    assert releases.fingerprint(source) == before
    (source / "a.c").write_text("edited")
    assert releases.fingerprint(source) != before


def test_compiled_programs_follow_the_engine_s_headers(ours, tmp_path):
    main = tmp_path / "src/main.c"
    main.parent.mkdir()
    main.write_text('#include "e.h"\nint main(void) { return answer(); }\n')
    first = compile_c("p", [main])
    assert compile_c("p", [main]) == first
    (ours / "engine/e.h").write_text("#define ANSWER 2\nint answer(void);\n")
    assert [subprocess.call(program) for program in (compile_c("p", [main]), first)] == [2, 1]


def test_pruning_spares_what_is_recent_or_running(tmp_path):
    for age, name in enumerate(["running", "old", "newest"]):
        (tmp_path / name).mkdir()
        (tmp_path / name / "sleep").symlink_to("/bin/sleep")
        os.utime(tmp_path / name, (age, age))
    with process.running(tmp_path / "running/sleep", 60) as child:
        cmdline = Path(f"/proc/{child.pid}/cmdline")
        process.wait_for(lambda: cmdline.read_text().startswith(str(tmp_path)), "sleep")
        cache.prune(tmp_path, "*", keep=1)
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["newest", "running"]
