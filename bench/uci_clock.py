"""`herd uci` on a short clock, driven by python-chess as lichess-bot drives it."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import chess
import chess.engine

from .herd import EVERY_GAME, Herd
from .machine import Limits

SECONDS = 2.0
INCREMENT = 0.02
STOPS = 40


def least_time_left(command: list[str], seed: int) -> float:
    """In a game between two processes, from four random plies. It is negative after a loss on time."""
    board = chess.Board()
    chooser = random.Random(seed)
    while board.ply() < 4 and not board.is_game_over():
        board.push(chooser.choice(list(board.legal_moves)))
    clocks = {chess.WHITE: SECONDS, chess.BLACK: SECONDS}
    least = SECONDS
    start = chess.engine.SimpleEngine.popen_uci
    with start(command) as white, start(command) as black:
        while least >= 0 and not board.is_game_over(claim_draw=True):
            limit = chess.engine.Limit(
                white_clock=clocks[chess.WHITE],
                black_clock=clocks[chess.BLACK],
                white_inc=INCREMENT,
                black_inc=INCREMENT,
            )
            started = time.perf_counter()
            move = (white if board.turn else black).play(board, limit, info=chess.engine.INFO_ALL).move
            left = clocks[board.turn] - (time.perf_counter() - started)
            least = min(least, left)
            clocks[board.turn] = left + INCREMENT
            assert move
            board.push(move)
    return least


def milliseconds_to_stop(engine: chess.engine.SimpleEngine, after: float) -> float:
    analysis = engine.analysis(chess.Board())
    time.sleep(after)
    started = time.perf_counter()
    analysis.stop()
    analysis.wait()
    return (time.perf_counter() - started) * 1e3


def report(herd: Herd, _: Limits) -> None:
    options = herd.options
    model = herd.folder / "chess-engine"
    herd("train", herd.chess_data, "--name", model.name, "--checkpoints=1", "--steps=100", *EVERY_GAME)
    herd("models", "export", model.name, model)
    command = [options.herd, "uci", str(model), "--device", options.device]

    with ThreadPoolExecutor(options.threads) as pool:
        left = list(pool.map(lambda seed: least_time_left(command, seed), range(options.uci_games)))
    print(f"\n{len(left)} games at {SECONDS:g}+{INCREMENT:g} through herd uci, {options.threads} at a time")
    print(f"  {sum(least < 0 for least in left)} lost on time; the lowest clock was {min(left) * 1e3:.0f} ms")

    with chess.engine.SimpleEngine.popen_uci(command) as engine:
        engine.configure({"Threads": options.threads, "Hash": 256, "Move Overhead": 10})
        stops = [milliseconds_to_stop(engine, 0.005 * trial) for trial in range(STOPS)]
    print(
        f"  stop is answered in {statistics.median(stops):.1f} ms, and at most {max(stops):.1f} ms of {STOPS}"
    )
