"""What `pip install` gives."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import herd
from support import ROOT, command


def test_the_three_line_match_runs_from_the_wheel_alone() -> None:
    assert shutil.which("redis-server") is None
    assert not Path(herd.__file__).is_relative_to(ROOT)
    pages = [(ROOT / page).read_text() for page in ("README.md", "docs/python.md")]
    examples = {found[1] for page in pages if (found := re.search(r"```python\n(.*?)```", page, re.DOTALL))}
    assert [len(re.findall(r".+", example)) for example in examples] == [3]
    done = subprocess.run([sys.executable, "-c", *examples], capture_output=True, text=True, check=True)
    assert "against random" in done.stdout and "Elo" in done.stdout


def test_the_command_comes_with_it_and_shares_its_jobs() -> None:
    played = command("match", "greedy", "random", "--games", 20, "--seed", 1)
    assert herd.report(played["job"]) == command("report", played["job"])
    assert herd.match("greedy", "random", games=20, seed=1).by_length == played["by_length"]
    assert command("doctor")["ok"]


def test_the_extension_links_neither_libtorch_nor_libpython() -> None:
    ldd = shutil.which("ldd", path=os.defpath)
    assert ldd
    linked = subprocess.run([ldd, herd._herd.__file__], capture_output=True, text=True, check=True).stdout
    assert "libc.so" in linked and "libtorch" not in linked and "libpython" not in linked


def test_it_carries_the_notices_of_its_crates() -> None:
    notices = (Path(herd.__file__).parent / "prefix/lib/herd/licences/crates.txt").read_text(encoding="utf-8")
    assert re.search(r"^==== .*\btokio-\d", notices, re.MULTILINE) and "Tokio Contributors" in notices
