"""The keywords that several functions share. Each is the command's flag with that name."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict

from ._herd import Batch

GameName: TypeAlias = Literal["xiangqi", "chess"]
RulesName: TypeAlias = Literal["wxf", "pikafish"]
File: TypeAlias = "str | os.PathLike[str]"
Files: TypeAlias = "File | Sequence[File]"

Policy: TypeAlias = Callable[[Batch], Any]
"""Returns a logit for each legal move, or a tuple of those and a value from -1 to 1 for each position."""

Families: TypeAlias = Mapping[str, Callable[[Path], Policy]]
"""For each family's name, a function that makes a policy from the file of a checkpoint."""


def as_list(files: Files) -> list[File]:
    return [files] if isinstance(files, (str, os.PathLike)) else list(files)


class ClusterKeywords(TypedDict, total=False):
    """Which cluster to use, and how a worker that the call starts is set up. `HERD_HOME` and its kin are read."""

    home: File
    cluster: str
    token: str
    device: str
    threads: int
    engines: File
    engine_pool: int
    batch_games: int
    cache_mb: int
    max_models: int
    moves_column: str


class ExportKeywords(ClusterKeywords, total=False):
    pgn: File
    csv: File
    parquet: File


class JobKeywords(ExportKeywords, total=False):
    game: GameName
    max_plies: int
    rules: RulesName
    openings: Files
    opening_plies: int
    seed: int
    tc: str
    resign: tuple[int, int]
    draw: tuple[int, int, int]
    sprt: tuple[float, float]
    alpha: float
    beta: float
    elo_model: str
    priority: int
    id: str
    detach: bool
    families: Families
