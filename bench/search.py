"""What a simulation costs, in the nodes of Fairy-Stockfish."""

import re
import shutil
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from subprocess import PIPE, Popen

from .herd import Herd, running
from .machine import Limits

PLIES = 60
Go = Callable[[Sequence[str], str], tuple[str, int, float]]


@contextmanager
def engine(command: Sequence[object], **options: object) -> Iterator[Go]:
    """Gives a function from the moves so far and a limit to the best move, the nodes and the seconds."""
    with running(Popen(list(map(str, command)), stdin=PIPE, stdout=PIPE, text=True)) as process:

        def ask(text: str, last: str) -> str:
            assert process.stdin and process.stdout
            print(text, file=process.stdin, flush=True)
            said = ""
            for line in process.stdout:
                said += line
                if line.startswith(last):
                    return said
            raise SystemExit(f"{command[0]} ended early:\n{said}")

        def go(moves: Sequence[str], limit: str) -> tuple[str, int, float]:
            started = time.perf_counter()
            said = ask(f"position startpos moves {' '.join(moves)}\ngo {limit}", "bestmove")
            seconds = time.perf_counter() - started
            nodes = re.findall(r" nodes (\d+)", said) or [0]
            return said.splitlines()[-1].split()[1], int(nodes[-1]), seconds

        ask("uci", "uciok")
        settings = "".join(f"setoption name {name} value {value}\n" for name, value in options.items())
        ask(f"{settings}isready", "readyok")
        yield go


def microseconds_per_node(go: Go, game: Sequence[str], every: int, limit: str) -> float:
    searches = [go(game[:ply], limit) for ply in range(0, len(game), every)]
    return sum(seconds for *_, seconds in searches) / sum(nodes for _, nodes, _ in searches) * 1e6


def from_rank_one(move: str) -> str:
    """Herd counts ranks from 0, and Fairy-Stockfish from 1."""
    return re.sub(r"\d", lambda rank: str(int(rank[0]) + 1), move)


def report(herd: Herd, _: Limits) -> None:
    options = herd.options
    model = herd.checkpoint(options.presets[0])
    uci = (options.herd, "uci", model, "--device", options.device, "--precision", options.precision)
    game: list[str] = []
    with engine(uci) as go:
        while len(game) < PLIES and (move := go(game, "nodes 200")[0]) != "(none)":
            game.append(move)

    def median_cost(
        command: Sequence[object], moves: list[str], every: int, limit: str, **settings: object
    ) -> float:
        with engine(command, **settings) as go:
            return statistics.median(
                microseconds_per_node(go, moves, every, limit) for _ in range(options.runs)
            )

    peer = [shutil.which("fairy-stockfish") or "/usr/games/fairy-stockfish"]
    node = median_cost(peer, list(map(from_rank_one, game)), 2, "movetime 50", UCI_Variant="xiangqi")
    print(f"\na simulation of {options.presets[0]}, where a node of Fairy-Stockfish takes {node:.2f} µs")

    def show(what: str, cost: float) -> None:
        print(f"  {what}: {cost:.1f} µs, or {cost / node:.1f} nodes", flush=True)

    show("one game, 100 ms a move", median_cost(uci, game, 2, "movetime 100"))
    show("one game, 100,000 a move", median_cost(uci, game, PLIES // 3, "nodes 100000"))
    if options.threads > 1:
        cost = median_cost(uci, game, 2, "movetime 100", Threads=options.threads)
        show(f"one game, 100 ms a move on {options.threads} threads", cost)

    player = f"model:{model},sims=64,temperature=1,precision={options.precision}"
    batch = herd("match", player, player, "--games", 192 * options.threads, "--max-plies", 40, "--seed", 0)
    show(
        "a full batch, sims=64, on each thread",
        batch["seconds"] * options.threads / batch["plies"] / 65 * 1e6,
    )
