"""Recorded games, for a trainer of the user's own."""

from __future__ import annotations

from collections.abc import Iterator

from . import _herd, _native
from ._console import Console
from ._keywords import Files, GameName, as_list


def batches(
    data: Files,
    size: int = 1024,
    *,
    game: GameName | None = None,
    epochs: int | None = 1,
    seed: int | None = None,
    shuffle: int = 1_000_000,
    moves_column: str | None = None,
    min_rating: int = 0,
) -> Iterator[_herd.TrainingBatch]:
    """The positions of any games that `herd train` reads, in random order, `size` at a time.

    Each is given once an epoch, so an epoch's last batch may be smaller. With `epochs=None` they never end. They are
    drawn from a buffer of `shuffle` positions, and prepared on other threads meanwhile.
    """
    keywords = {
        "data": as_list(data),
        "size": size,
        "game": game,
        "epochs": epochs,
        "seed": seed,
        "shuffle": shuffle,
        "moves_column": moves_column,
        "min_rating": min_rating,
    }
    return _herd.batches(Console(), _native.encode(keywords))
