"""A short form of examples/own_model.py."""

import subprocess
import sys
from pathlib import Path

import herd
import pytest
from support import ROOT


def test_the_example_trains_a_net_that_a_loop_promotes(tmp_path: Path) -> None:
    pytest.importorskip("torch", reason="`make example-test` runs it, with a PyTorch")
    games = tmp_path / "games.pgn"
    herd.selfplay("greedy", games=1000, max_plies=100, seed=1, out=games)
    example = [
        sys.executable,
        ROOT / "examples/own_model.py",
        games,
        "--steps=200",
        "--every=200",
        "--games=20",
    ]
    done = subprocess.run(list(map(str, example)), stdout=subprocess.PIPE, text=True, check=True)
    assert "The best is conv@200." in done.stdout
    assert [model.model for model in herd.models()] == ["conv@0", "conv@200"]
