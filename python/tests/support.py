"""Small policies, and the command."""

import json
import subprocess
from pathlib import Path
from typing import Any

import herd
import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).parents[2]


def captures(batch: herd.Batch) -> NDArray[np.float32]:
    """Takes the piece with the highest number. Among equals it varies its moves by the ply."""
    variety = (batch.moves[:, 0] * 37 + batch.moves[:, 1] * 11 + batch.plies[batch.rows] * 53) % 97 / 100
    return np.asarray(variety - batch.boards[batch.rows, batch.moves[:, 1]], np.float32)


def with_material(batch: herd.Batch) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """It has no opinion of moves, so only a search can make use of it."""
    return np.zeros(len(batch.moves), np.float32), np.tanh(batch.boards.sum(1) / 20).astype(np.float32)


def load_scaled(path: Path) -> herd.Policy:
    """The family whose one weight says how much it likes captures."""
    weight = float(path.read_text())
    return lambda batch: weight * captures(batch)


def command(*words: object) -> Any:
    done = subprocess.run(["herd", *map(str, words), "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)
