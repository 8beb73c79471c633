"""The manual's links, and the tutorial's commands."""

import os
import queue
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from evs_tools import paths, process
from evs_tools.netns import Namespace

TOP = paths.PACKAGE.parent
PAGES = sorted([*TOP.glob("*.md"), *TOP.glob("docs/*.md"), *TOP.glob("examples/*/*.md")])


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        file, _, anchor = link.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(TOP)))
def test_links_lead_somewhere(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert set(TOP.glob("docs/*.md")) <= {file for file, _ in links(TOP / "README.md")}


def test_pages_that_the_code_names_exist():
    folders = ("evs_tools", "experiments", "ovs-patches", "ryu_app", "tests", "Vagrantfile")
    named = process.run("grep", "-rIoh", r"docs/[a-z-]*\.md", *folders, cwd=TOP).split()
    assert named
    assert [name for name in named if not (TOP / name).exists()] == []


def steps(page):
    """Yields each command of the console blocks, with a pattern for what it prints."""
    text = "".join(re.findall(r"(?ms)^```console\n(.*?)^```", page.read_text()))
    for command, output in re.findall(r"(?m)^# (.*\n(?:> .*\n)*)((?:[^#].*\n)*)", text):
        yield command.replace("\n> ", "\n"), re.escape(output).replace(r"\.\.\.", ".*")


def test_tutorial(patched_build, tmp_path):
    env = {k: v for k, v in os.environ.items() if k not in ("EVS_URL", "EVS_TOKEN_FILE")}
    env["PATH"] = f"{Path(sys.executable).parent}:/usr/sbin:{env['PATH']}"
    env["EVS_STATE"] = str(tmp_path / "state")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # With its own /run for `ip netns`, and its own processes, so that no daemon outlives it.
    isolated = "unshare", "--pid", "--kill-child", "--mount-proc", "bash", "-e"
    with Namespace() as netns, netns.spawn(*isolated, env=env, text=True, **pipes) as shell:
        lines = queue.Queue()
        threading.Thread(target=lambda: [*map(lines.put, shell.stdout), lines.put("")]).start()

        def run(command, expected):
            print(f"{command}echo END OF COMMAND", file=shell.stdin, flush=True)
            output, ended = "", False
            while not (ended and re.fullmatch(expected, output, re.DOTALL)):
                try:
                    line = lines.get(timeout=20 if ended else 120)
                except queue.Empty:
                    line = ""
                assert line, f"{command}printed:\n{output}"
                if line == "END OF COMMAND\n":
                    ended = True
                else:
                    output += line

        try:
            run(f"mount -t tmpfs tmpfs /run; cd {tmp_path}\n", "")
            tutorial = list(steps(TOP / "docs/tutorial.md"))
            assert len(tutorial) > 20
            for command, expected in tutorial:
                run(command, expected)
        finally:
            shell.kill()
