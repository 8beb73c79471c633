"""The wheel, and what someone is told whose machine lacks something."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from evs_tools import debs, paths, process
from evs_tools.cc import compile_c
from evs_tools.cli import main
from evs_tools.errors import EvsError
from evs_tools.netns import Namespace

CHECKOUT = paths.PACKAGE.parent


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """An unpacked wheel that was built from the sdist."""
    out = tmp_path_factory.mktemp("dist")
    build = sys.executable, "-m", "hatchling", "build", "--directory", out, "--target"
    process.run(*build, "sdist", cwd=CHECKOUT)
    with tarfile.open(next(out.glob("*.tar.gz"))) as sdist:
        process.run("tar", "-xf", sdist.name, "-C", out)
        process.run(*build, "wheel", cwd=out / sdist.getnames()[0].partition("/")[0])
    with zipfile.ZipFile(next(out.glob("*.whl"))) as wheel:
        wheel.extractall(out / "site")
    return out / "site"


def files(directory):
    found = (f for f in directory.rglob("[!.]*") if f.is_file() and f.suffix != ".pyc")
    return {file.relative_to(directory) for file in found}


def test_the_wheel_holds_the_product_and_no_more(site):
    assert {top.name for top in site.iterdir() if "-" not in top.name} == {"evs_tools", "ryu_app"}
    assert files(site / "ryu_app") == files(CHECKOUT / "ryu_app")
    assert files(site / "evs_tools") > files(paths.PACKAGE)
    for name in ("ovs-patches", "vm-images"):
        assert files(site / "evs_tools" / name) == files(CHECKOUT / name)
    assert files(next(site.glob("*.data/data/share/evs/systemd"))) == files(CHECKOUT / "systemd")


def test_the_wheel_runs_the_demo_outside_the_checkout(site, patched_build, tmp_path):
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    where = "from evs_tools import paths; print(paths.PATCHES)"
    assert process.run(sys.executable, "-c", where, **options).startswith(str(site))
    (tmp_path / "in.csv").write_text("value\n1\n5\n9\n")
    demo = "demo", "--csv", "in.csv", "--gate", "set_min:5", "--json"
    result = json.loads(process.run(sys.executable, "-m", "evs_tools", *demo, **options))
    assert (result["delivered"], result["wrong"]) == (2, 0)


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """Replaces a program with a shell script. The cache is empty, and apt can install nothing."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("EVS_CACHE", str(tmp_path / "cache"))

    def replace(program, script):
        (tmp_path / "bin" / program).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / program).chmod(0o755)

    real = shutil.which("dpkg-query")
    replace.without = lambda name: replace("dpkg-query", f'{real} "$@" | grep -v " {name} "')
    replace("apt-get", "echo 'E: no archive' >&2; exit 100")
    replace("sudo", "exit 1")
    return replace


def evs(*args):
    return subprocess.run(
        [sys.executable, "-m", "evs_tools", *args], capture_output=True, text=True
    )


@pytest.mark.parametrize("package", ["autoconf", "libssl-dev", "libxxhash-dev"])
def test_a_build_names_the_missing_package(fake, package):
    fake.without(package)
    done = evs("build")
    assert done.returncode == 1
    assert f"missing: {package}.  `evs setup` installs them" in done.stderr


def test_a_tool_names_the_missing_package(fake):
    fake.without("libc6-dev")
    with pytest.raises(EvsError, match=r"missing: libc6-dev\.  `evs setup`"):
        compile_c("tool")


@pytest.mark.parametrize("command", ["setup", "build"])
def test_another_architecture(fake, command):
    fake("uname", "echo aarch64")
    done = evs(command)
    assert done.returncode == 1
    assert "only on x86-64, and this machine is aarch64" in done.stderr


def test_setup_without_privileges(fake):
    fake.without("ethtool")
    fake("id", "echo 1000")
    done = evs("setup")
    assert done.returncode == 1
    assert f"Have root run `sh {paths.PACKAGE}/install-packages build`" in done.stderr


UNIT = "usr/lib/systemd/system/x.service"


@pytest.mark.parametrize(
    ("package", "contents", "refused"),
    [
        ("x", ["usr/bin/x", "DEBIAN/postinst"], False),
        ("x", [UNIT], False),
        ("x", [UNIT, "DEBIAN/postinst"], True),
        ("x", ["usr/lib/systemd/system/multi-user.target.wants/x.service"], True),
        ("x", ["etc/init.d/x"], True),
        ("dpkg", [UNIT], True),  # An upgrade.
    ],
)
def test_setup_starts_no_service(fake, tmp_path, capfd, package, contents, refused):
    control = f"Package: {package}\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n"
    for name, text in {**dict.fromkeys(contents, ""), "DEBIAN/control": control}.items():
        (file := tmp_path / "x" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)
    fake.without("gcc")
    fake("id", "echo 0")
    fake(
        "apt-get",
        f"""for word; do case $word in
            Dir::Cache::archives=*) archives=${{word#*=}} ;;
            --download-only) dpkg-deb --build {tmp_path}/x "$archives" ;;
            --no-download) touch {tmp_path}/installed ;;
        esac; done""",
    )
    if refused:
        with pytest.raises(EvsError):
            debs.install("build/tools")
        assert f"{package}, which holds a system service" in capfd.readouterr().err
    else:
        debs.install("build/tools")
    assert (tmp_path / "installed").exists() != refused


def test_a_package_that_cannot_be_fetched(fake):
    with pytest.raises(EvsError, match=r"(?s)libdpdk-dev; run `sudo apt-get update`.*no archive"):
        debs.unpacked("libdpdk-dev")


def test_the_demo_without_root_gives_the_command_and_builds_nothing(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["venv/bin/evs", "demo", "--type", "A B"])
    result = CliRunner().invoke(main, ["demo"])
    assert f"needs root; run: sudo {tmp_path}/venv/bin/evs demo --type 'A B'" in result.output
    assert not (tmp_path / "cache").exists()


def test_root_without_capabilities(fake):
    fake(
        "unshare",
        f'exec setpriv --bounding-set -sys_admin --inh-caps -all {shutil.which("unshare")} "$@"',
    )
    with pytest.raises(EvsError, match=r"not permitted.*--privileged"), Namespace():
        pass


def test_root_takes_the_builds_of_the_installation_s_owner(tmp_path, monkeypatch):
    for directory in ("package", "owner/.cache/evs/switch/built"):
        (tmp_path / directory).mkdir(parents=True)
    monkeypatch.delenv("EVS_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "root"))
    monkeypatch.setattr(paths, "PACKAGE", tmp_path / "package")
    monkeypatch.setattr(paths.pwd, "getpwuid", lambda _: SimpleNamespace(pw_dir=tmp_path / "owner"))
    assert paths.cached("switch", "built") == tmp_path / "root/evs/switch/built"
    os.chown(paths.PACKAGE, 1000, 1000)
    assert paths.cached("switch", "built") == tmp_path / "owner/.cache/evs/switch/built"
    assert paths.cached("switch", "new") == tmp_path / "root/evs/switch/new"
