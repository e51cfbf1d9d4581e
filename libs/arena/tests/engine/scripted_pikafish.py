#!/usr/bin/env python3
"""Stands in for Pikafish in tests: its greeting, ranks 0-9, network and strictness.

The moves come from Fairy-Stockfish. Like Pikafish, it needs its network only at the
first search, and looks for pikafish.nnue in the working folder and beside itself.
Any file that is not empty will do.
"""

import argparse
import itertools
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

GREETING = """\
id name {id}
id author the Pikafish developers (see AUTHORS file)

option name Debug Log File type string default <empty>
option name NumaPolicy type string default auto
option name Threads type spin default 1 min 1 max 1024
option name Hash type spin default 16 min 1 max 33554432
option name Clear Hash type button
option name Ponder type check default false
option name MultiPV type spin default 1 min 1 max 128
option name Move Overhead type spin default 10 min 0 max 5000
option name nodestime type spin default 0 min 0 max 10000
option name UCI_ShowWDL type check default false
option name EvalFile type string default pikafish.nnue
uciok"""

NO_NETWORK = [
    "Network evaluation parameters compatible with the engine must be available.",
    "The network file {network} was not loaded successfully.",
    "The engine will be terminated now.",
]

FAULTS = {
    "hang": "stops reading and writing",
    "stall": "answers isready, but never moves",
    "slow": "answers isready, and moves after --delay seconds of silence",
    "exit": "complains on standard error and exits with status 3",
    "long-line": "prints one line without end",
    "endless-lines": "prints lines without end",
    "endless-errors": "prints lines without end on standard error",
    "illegal": "plays a0a9, which is illegal while the files are closed",
    "garbage": "prints nonsense, and a best move that is no move",
    "two-moves": "follows its move with a second bestmove line",
}

# The searches with which Herd proves an engine, and the position in which it tries limits.
PROOF = "go nodes 1 depth 1 movetime 100"
TRIAL = "position startpos moves a0a1 i9i8 i0i1 a9a8"

OUTPUT = threading.Lock()


def say(text: str) -> None:
    with OUTPUT:
        sys.stdout.buffer.write(text.encode(errors="surrogateescape") + b"\n")
        sys.stdout.buffer.flush()


def shift_ranks(text: str, by: int) -> str:
    def shift(move: re.Match[str]) -> str:
        return f"{move[1]}{int(move[2]) + by}{move[3]}{int(move[4]) + by}"

    return re.sub(r"\b([a-i])(\d+)([a-i])(\d+)\b", shift, text)


def refuse(command: str, reason: str) -> None:
    say(f"info string CRITICAL ERROR: Command `{command}` failed. Reason: {reason}\n")
    sys.exit(1)


def check_fen(fen: str) -> None:
    """Two of Pikafish's checks: the clock, and Red's soldiers behind their starting rank."""
    placement, *_, clock, _ = fen.split()
    if int(clock) > 119:
        refuse(fen, "Unsupported position. Rule60 counter out of range.")
    if "P" in "".join(placement.split("/")[7:]):
        refuse(fen, "Unsupported position. WHITE pawn(s) on invalid positions.")


class Fairy:
    """Fairy-Stockfish, playing xiangqi with ranks 0-9."""

    def __init__(self) -> None:
        program = shutil.which("fairy-stockfish") or "/usr/games/fairy-stockfish"
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ask("uci\nsetoption name UCI_Variant value xiangqi\nisready", "readyok")

    def ask(self, request: str, last: str) -> list[str]:
        print(request, file=self.process.stdin, flush=True)
        answer = []
        for line in self.process.stdout or []:
            answer.append(shift_ranks(line.strip(), -1))
            if line.startswith(last):
                return answer
        sys.exit("fairy-stockfish has gone")

    def ply_after(self, start: str, moves: list[str]) -> int:
        request = f"{start} moves {shift_ranks(' '.join(moves), 1)}\nd\nisready"
        answer = self.ask(request, "readyok")
        fen = next(line for line in answer if line.startswith("Fen:")).split()
        return 2 * int(fen[-1]) + (fen[2] == "b")


class Pikafish:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.fairy = Fairy()
        self.network = "pikafish.nnue"
        self.position = ""
        self.searches = 0

    def obey(self, line: str) -> None:
        command = line.partition(" ")[0]
        if command == "uci":
            say(GREETING.format(id=self.arguments.id).replace(*self.arguments.declare))
        elif command == "isready":
            say("readyok")
        elif command == "ucinewgame":
            self.fairy.ask("ucinewgame\nisready", "readyok")
        elif command == "setoption":
            self.set_option(line)
        elif command == "position":
            self.set_position(line)
        elif command == "go":
            self.go(line)
        elif command == "stop":
            pass
        elif command == "quit":
            sys.exit()
        else:
            say(f"Unknown command: '{line}'. Type help for more information.")

    def set_option(self, line: str) -> None:
        name, _, value = line.removeprefix("setoption name ").partition(" value ")
        if name.lower() in ("evalfile", "weightsfile"):
            self.network = value
        elif f"option name {name} type".lower() not in GREETING.lower():
            say(f"No such option: {name}")
        else:
            self.fairy.ask(f"{line}\nisready", "readyok")

    def set_position(self, line: str) -> None:
        self.position = line
        start, _, listed = line.partition(" moves ")
        moves = listed.split()
        if start != "position startpos":
            check_fen(start.removeprefix("position fen "))
        # Fairy-Stockfish silently stops at an illegal move, so count what it played.
        before = self.fairy.ply_after(start, [])
        played = self.fairy.ply_after(start, moves) - before
        if played < len(moves):
            refuse(line, f"Illegal move: {moves[played]}")

    def go(self, line: str) -> None:
        say("info string Available processors: 0-1\ninfo string Using 1 thread")
        places = [Path(self.network), Path(sys.argv[0]).parent / self.network]
        if not any(place.is_file() and place.stat().st_size for place in places):
            for error in NO_NETWORK:
                say(f"info string ERROR: {error.format(network=self.network)}")
            sys.exit(1)
        arguments = self.arguments
        uses_network = Path(self.network).name.startswith(arguments.network_prefix)
        evaluation = (
            f"NNUE evaluation using {self.network}" if uses_network else "classical evaluation enabled"
        )
        say(f"info string {evaluation}")
        limits = line.removeprefix("go ")
        if arguments.ignore_depth:
            limits = re.sub(r"depth \d+", "nodes 1", limits)
        lines = self.fairy.ask(f"go {arguments.go.format(limits)}", "bestmove")
        is_silent = arguments.silent and re.search(arguments.silent, self.position)
        answer = "\n".join(lines[-1:] if is_silent else lines)
        if self.fault_is_due(proving=line == PROOF or self.position == TRIAL):
            self.misbehave(self.arguments.fault, answer)
        else:
            say(answer)

    def fault_is_due(self, proving: bool) -> bool:
        arguments = self.arguments
        if not arguments.fault or (proving and not arguments.in_proof):
            return False
        self.searches += 1
        if self.searches <= arguments.after:
            return False
        if arguments.once:
            try:
                arguments.once.touch(exist_ok=False)
            except FileExistsError:
                return False
        return not arguments.while_exists or arguments.while_exists.exists()

    def misbehave(self, fault: str, answer: str) -> None:
        say(f"info string about to misbehave: {fault}")
        if fault == "hang":
            threading.Event().wait()
        elif fault == "slow":
            threading.Timer(self.arguments.delay, say, [answer]).start()
        elif fault == "exit":
            print("out of bamboo", file=sys.stderr, flush=True)
            sys.exit(3)
        elif fault == "long-line":
            sys.stdout.writelines(itertools.repeat("x" * 4096))
        elif fault in ("endless-lines", "endless-errors"):
            stream = sys.stdout if fault == "endless-lines" else sys.stderr
            stream.writelines(itertools.repeat("info string babble\n" * 256))
        elif fault == "illegal":
            say("bestmove a0a9")
        elif fault == "garbage":
            say("info score\ninfo score cp 1e99\n\udcff\0\x1b[2J\nbestmove 炮二平五")
        elif fault == "two-moves":
            say(f"{answer}\nbestmove a0a9")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:15} {what}" for name, what in FAULTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--id", default="Pikafish dev-20270102-nogit", help="its `id name`")
    add("--log", type=Path, help="append `PID TIME COMMAND` for each command read")
    add("--fault", choices=FAULTS, help="what goes wrong in each search")
    add("--after", type=int, default=0, help="spare this many searches of a process")
    add("--once", type=Path, help="fail once in all, creating this file as a record")
    add("--while-exists", type=Path, help="fail only while this file exists")
    add("--in-proof", action="store_true", help="do not spare Herd's proof and trials")
    add("--declare", nargs=2, default=["", ""], metavar=("OLD", "NEW"), help="change its greeting")
    add("--go", default="{}", help="the limits to search with, where {} is those given")
    add("--ignore-depth", action="store_true", help="search one node in place of any depth")
    add("--silent", nargs="?", const=".", help="print no scores in positions that match this")
    add("--network-prefix", default="", help="as Fairy-Stockfish, ignore a network named otherwise")
    add("--weights", help="a file that it could have loaded")
    add("--delay", type=float, default=1.0, help="for the slow fault")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    say(f"{arguments.id} by the Pikafish developers (see AUTHORS file)")
    engine = Pikafish(arguments)
    for line in sys.stdin:
        if arguments.log:
            with arguments.log.open("a") as log:
                log.write(f"{os.getpid()} {time.time()} {line}")
        engine.obey(line.strip())


if __name__ == "__main__":
    main()
