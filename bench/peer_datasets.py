"""Parquet to ChessGPT's batches with `datasets` and python-chess. Prints the positions a second.

Usage: read_game|push_san SECONDS PROCESSES FILE...
"""

import io
import re
import sys
import time
from collections.abc import Iterable, Iterator
from multiprocessing import Pool

import chess
import chess.pgn
import datasets
import numpy as np

BATCH_ROWS = 256
CONTEXT = 256
MIN_RATING = 1800
NOT_MOVES = re.compile(r"\{[^}]*\}|\d+\.+|1-0|0-1|1/2-1/2|[*?!]")


def read_game(movetext: str) -> Iterable[chess.Move]:
    """python-chess's own reader of PGN."""
    game = chess.pgn.read_game(io.StringIO(movetext))
    assert game
    moves: Iterable[chess.Move] = game.mainline_moves()
    return moves


def push_san(movetext: str) -> Iterable[chess.Move]:
    """Quicker, but only for movetext with no variations."""
    return map(chess.Board().push_san, NOT_MOVES.sub("", movetext).split())


def games(files: list[str], parser: str) -> Iterator[list[int]]:
    """The Parquet reader applies the filter and reads one column, which is the quickest way."""
    strong = [("WhiteElo", ">=", MIN_RATING), ("BlackElo", ">=", MIN_RATING)]
    parts = [
        datasets.load_dataset(
            "parquet", data_files=file, split="train", streaming=True, columns=["movetext"], filters=strong
        )
        for file in files
    ]
    for game in datasets.interleave_datasets(parts).shuffle(seed=0, buffer_size=1000):
        moves = {"read_game": read_game, "push_san": push_san}[parser](game["movetext"])
        yield [64 * move.from_square + move.to_square for move in moves]


def rate(files: list[str], parser: str, seconds: float) -> float:
    """Timed from its first game, so that its start does not count against it."""
    source = games(files, parser)
    next(source)
    started = time.perf_counter()
    tokens: list[int] = []
    positions = 0
    for game in source:
        tokens += game
        if len(tokens) >= BATCH_ROWS * CONTEXT:
            positions += np.array(tokens[: BATCH_ROWS * CONTEXT]).reshape(BATCH_ROWS, CONTEXT).size
            del tokens[: BATCH_ROWS * CONTEXT]
            if time.perf_counter() - started > seconds:
                break
    return positions / (time.perf_counter() - started)


if __name__ == "__main__":
    processes = int(sys.argv[3])
    paths = sys.argv[4:]
    shares = [
        (paths[first::processes] or paths, sys.argv[1], float(sys.argv[2])) for first in range(processes)
    ]
    with Pool(processes) as pool:
        print(sum(pool.starmap(rate, shares)))
