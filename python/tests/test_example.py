"""What needs PyTorch: its tensors, and a short form of examples/own_model.py."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import herd
import pytest
from support import ROOT


def test_a_policy_may_return_tensors_as_a_net_in_training_gives_them() -> None:
    torch = pytest.importorskip("torch", reason="`make example-test` runs it, with a PyTorch")
    weight = torch.tensor(0.5, dtype=torch.bfloat16, requires_grad=True)

    def prefers_the_last(batch: herd.Batch) -> Any:
        return weight * torch.arange(len(batch.moves)), weight.expand(len(batch))

    answer = herd.predict(prefers_the_last, herd.Game())
    assert (answer.move, answer.value) == (herd.Game().legal_moves[-1], 0.5)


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
