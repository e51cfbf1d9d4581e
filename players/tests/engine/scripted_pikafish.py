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

OUTPUT = threading.Lock()


def say(text):
    with OUTPUT:
        sys.stdout.buffer.write(text.encode(errors="surrogateescape") + b"\n")
        sys.stdout.buffer.flush()


def shift_ranks(text, by):
    def shift(move):
        return f"{move[1]}{int(move[2]) + by}{move[3]}{int(move[4]) + by}"

    return re.sub(r"\b([a-i])(\d+)([a-i])(\d+)\b", shift, text)


class Fairy:
    """Fairy-Stockfish, playing xiangqi with ranks 0-9."""

    def __init__(self):
        program = shutil.which("fairy-stockfish") or "/usr/games/fairy-stockfish"
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ask("uci\nsetoption name UCI_Variant value xiangqi\nisready", "readyok")

    def ask(self, request, last):
        print(request, file=self.process.stdin, flush=True)
        answer = []
        for line in self.process.stdout:
            answer.append(shift_ranks(line.strip(), -1))
            if line.startswith(last):
                return answer
        sys.exit("fairy-stockfish has gone")

    def ply_after(self, start, moves):
        request = f"{start} moves {shift_ranks(' '.join(moves), 1)}\nd\nisready"
        answer = self.ask(request, "readyok")
        fen = next(line for line in answer if line.startswith("Fen:")).split()
        return 2 * int(fen[-1]) + (fen[2] == "b")


class Pikafish:
    def __init__(self, arguments):
        self.arguments = arguments
        self.fairy = Fairy()
        self.network = "pikafish.nnue"
        self.searches = 0

    def obey(self, line):
        command = line.partition(" ")[0]
        if command == "uci":
            say(GREETING.format(id=self.arguments.id))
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
        elif command == "quit":
            sys.exit()
        else:
            say(f"Unknown command: '{line}'. Type help for more information.")

    def set_option(self, line):
        name, _, value = line.removeprefix("setoption name ").partition(" value ")
        if f"option name {name} type".lower() not in GREETING.lower():
            say(f"No such option: {name}")
        elif name.lower() == "evalfile":
            self.network = value
        else:
            self.fairy.ask(f"{line}\nisready", "readyok")

    def set_position(self, line):
        start, _, moves = line.partition(" moves ")
        moves = moves.split()
        # Fairy-Stockfish silently stops at an illegal move, so count what it played.
        before = self.fairy.ply_after(start, [])
        played = self.fairy.ply_after(start, moves) - before
        if played < len(moves):
            say(
                f"info string CRITICAL ERROR: Command `{line}` failed. "
                f"Reason: Illegal move: {moves[played]}\n"
            )
            sys.exit(1)

    def go(self, line):
        say("info string Available processors: 0-1\ninfo string Using 1 thread")
        places = [Path(self.network), Path(sys.argv[0]).parent / self.network]
        if not any(place.is_file() and place.stat().st_size for place in places):
            for error in NO_NETWORK:
                say(f"info string ERROR: {error.format(network=self.network)}")
            sys.exit(1)
        say(f"info string NNUE evaluation using {self.network}")
        answer = "\n".join(self.fairy.ask(line, "bestmove"))
        if self.fault_is_due(proving=line == "go nodes 1"):
            self.misbehave(self.arguments.fault, answer)
        else:
            say(answer)

    def fault_is_due(self, proving):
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

    def misbehave(self, fault, answer):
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


def parse_arguments():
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
    add("--in-proof", action="store_true", help="do not spare one-node searches")
    add("--delay", type=float, default=1.0, help="for the slow fault")
    return parser.parse_args()


def main():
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
