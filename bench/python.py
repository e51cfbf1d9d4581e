"""The Python package beside its peers. It runs by itself, with the wheel installed: `make bench-python`."""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import chess
import chess.pgn
import herd
import numpy as np
import torch

from examples.own_model import Net

MAX_PLIES = 200


class Arrays(NamedTuple):
    """Those of a `herd.Batch`."""

    boards: Any
    sides: Any
    moves: Any
    rows: Any


class PeerBatch:
    """Makes the arrays with python-chess."""

    def __init__(self) -> None:
        self.boards: list[list[int]] = []
        self.sides: list[bool] = []
        self.moves: list[tuple[int, int, int]] = []
        self.rows: list[int] = []

    def add(self, board: chess.Board) -> list[chess.Move]:
        squares = [0] * 64
        for kind in chess.PIECE_TYPES:
            for colour, number in ((board.turn, kind), (not board.turn, -kind)):
                for square in chess.scan_forward(board.pieces_mask(kind, colour)):
                    squares[square] = number
        legal = list(board.legal_moves)
        self.rows += [len(self.boards)] * len(legal)
        self.moves += [(move.from_square, move.to_square, move.promotion or 0) for move in legal]
        self.boards.append(squares)
        self.sides.append(not board.turn)
        return legal

    def arrays(self) -> Arrays:
        return Arrays(
            np.array(self.boards, np.int8),
            np.array(self.sides, np.int8),
            np.array(self.moves, np.int16),
            np.array(self.rows, np.int32),
        )


def rate(work: Callable[[], int], seconds: float) -> float:
    """Repeats the work, which returns how much it has done."""
    started = time.perf_counter()
    done = 0
    while time.perf_counter() - started < seconds:
        done += work()
    return done / (time.perf_counter() - started)


def match_rate(policy: herd.Policy, game: Any, games: int, seed: int) -> float:
    """Plies a second against `random`, over the whole call."""
    started = time.perf_counter()
    report = herd.match(policy, "random", game=game, games=games, max_plies=MAX_PLIES, seed=seed)
    return float(report.plies / (time.perf_counter() - started))


def trivial_policy(options: argparse.Namespace) -> None:
    def captures(batch: herd.Batch) -> Any:
        return -batch.boards[batch.rows, batch.moves[:, 1]]

    print("a NumPy policy that takes what it can, against random")
    for game in ("xiangqi", "chess"):
        rates = [match_rate(captures, game, 10 * options.games, seed) for seed in range(options.runs)]
        print(f"  {game:28} {statistics.median(rates):11,.0f} plies/s", flush=True)


def example_net(options: argparse.Namespace) -> None:
    torch.manual_seed(0)
    net = Net(64).eval().requires_grad_(False)
    rng = random.Random(0)
    seen: list[herd.Batch] = []

    def recording(batch: herd.Batch) -> Any:
        seen.append(batch)
        return net(batch)

    def forward() -> int:
        batch = rng.choice(full)
        net(batch)
        return 2 * len(batch)

    def peer_game() -> int:
        board = chess.Board()
        colour = rng.choice(chess.COLORS)
        while board.ply() < MAX_PLIES and not board.is_game_over():
            if board.turn == colour:
                batch = PeerBatch()
                legal = batch.add(board)
                board.push(legal[int(net(batch.arrays())[0].argmax())])
            else:
                board.push(rng.choice(list(board.legal_moves)))
        return int(board.ply())

    match_rate(recording, "chess", options.games // 2, 0)
    full = [batch for batch in seen if len(batch) >= 0.9 * max(map(len, seen))]
    runs = [
        (
            match_rate(net, "chess", options.games, seed),
            rate(forward, options.seconds),
            rate(peer_game, options.seconds),
        )
        for seed in range(options.runs)
    ]
    played, bare, peer = map(statistics.median, zip(*runs))
    print(f"the example's net against random in chess, with PyTorch on {torch.get_num_threads()} threads")
    print(f"  {'Herd':28} {played:11,.0f} plies/s")
    print(f"  {'its bare forward pass':28} {bare:11,.0f} plies/s, of which Herd has {played / bare:.0%}")
    print(
        f"  {'a python-chess loop':28} {peer:11,.0f} plies/s, and Herd {played / peer:.1f} times that",
        flush=True,
    )


def recorded_games(options: argparse.Namespace) -> None:
    path = options.data or Path(os.environ["HERD_HOME"]) / "games.pgn"
    if not options.data:
        herd.selfplay("greedy", game="chess", games=5 * options.games, max_plies=80, seed=0, out=path)

    def epoch() -> int:
        return sum(map(len, herd.batches(path, 1024)))

    def peer() -> int:
        """The first games of the file, which it does not even shuffle."""
        batch = PeerBatch()
        played: list[int] = []
        with path.open(encoding="utf-8") as text:
            while len(played) < 4096 and (game := chess.pgn.read_game(text)):
                board = game.board()
                for move in game.mainline_moves():
                    played.append(len(batch.moves) + batch.add(board).index(move))
                    board.push(move)
        batch.arrays()
        return len(played)

    runs = [(rate(epoch, options.seconds), rate(peer, options.seconds)) for _ in range(options.runs)]
    made, peers = map(statistics.median, zip(*runs))
    print("batches from a PGN file of chess, reading included")
    print(f"  {'Herd':28} {made:11,.0f} positions/s")
    print(
        f"  {'python-chess':28} {peers:11,.0f} positions/s, and Herd {made / peers:.0f} times that",
        flush=True,
    )


PARTS = {"policy": trivial_policy, "net": example_net, "batches": recorded_games}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="to run")
    parser.add_argument("--data", type=Path, help="uncompressed games of chess; without, greedy plays some")
    parser.add_argument(
        "--games", type=int, default=4000, help="of the net's match; the rest are in proportion"
    )
    parser.add_argument("--seconds", type=float, default=2, help="of each timing that is not a match")
    parser.add_argument("--runs", type=int, default=3, help="to take the median of")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(HERD_HOME=home, HERD_CLUSTER="")
        for part in arguments.parts:
            PARTS[part](arguments)
