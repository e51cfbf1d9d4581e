"""Runs each part in a process of its own, so that a crash or a hang costs only that part, and prints one table."""

import argparse
import importlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from ..herd import Herd
from . import rows

FAMILIES = ("sighted", "tactical", "board", "elephantformer", "chess-llama", "chessgpt")
# Each stage's parts run side by side, and must end this many seconds into the run. A part is the module that
# lists its checks, and that module's argument. Speeds are measured alone.
STAGES = [
    (40, ["games"]),
    (190, ["libraries:kernels", "libraries:nccl", *(f"family:{family}" for family in FAMILIES)]),
    (270, ["play:sighted-base"]),
    (330, ["play:chess-llama"]),
    (380, ["training:chess-llama"]),
    (465, ["training:chessgpt"]),
]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--device", default="cuda:0", choices=["cuda:0", "cpu"], help="cpu rehearses")
    parser.add_argument("--out", type=Path, default=os.environ.get("OUT", "."), help="for the table and log")
    parser.add_argument(
        "--only", default="", help="run the parts whose names hold this, such as family or play"
    )
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--part", help=argparse.SUPPRESS)
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    rehearses = options.device == "cpu"
    options.rehearses = rehearses
    options.herd = str(options.programs / "herd")
    options.threads = len(os.sched_getaffinity(0))
    options.precision = "f32" if rehearses else "bf16"
    options.data = None
    options.games = 100 if rehearses else 512 * min(options.threads, 16)
    # Of training before play, and then of each timing.
    options.minutes = 0.03 if rehearses else 0.2
    options.seconds = 1 if rehearses else 4
    options.runs = 1
    return options


def run_part(options: argparse.Namespace) -> None:
    module, _, argument = options.part.partition(":")
    home = options.scratch / options.part.replace(":", "-")
    checks = importlib.import_module(f"{__package__}.{module}").checks(Herd(options, home), argument)
    rows.record(checks, options.scratch / f"{options.part}.json")


def run_stage(parts: list[str], deadline: float, scratch: Path) -> None:
    processes = []
    try:
        for part in parts:
            command = [sys.executable, "-m", str(__package__), *sys.argv[1:], "--part", part]
            with (scratch / f"{part}.log").open("w") as log:
                processes.append(
                    subprocess.Popen(
                        [*command, "--scratch", str(scratch)], stdout=log, stderr=log, start_new_session=True
                    )
                )
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
    finally:
        # An embedded cluster ends with the commands that use it.
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run_all(options: argparse.Namespace, scratch: Path) -> int:
    started = time.monotonic()
    results: list[rows.Row] = []
    options.out.mkdir(parents=True, exist_ok=True)
    with (options.out / "gpu-check.log").open("w", buffering=1) as log:
        for end, all_parts in STAGES:
            parts = [part for part in all_parts if options.only in part or part == "games"]
            if parts:
                print(f"{time.monotonic() - started:3.0f} s: {', '.join(parts)}", flush=True)
            run_stage(parts, started + end, scratch)
            for part in parts:
                results += rows.read(scratch / f"{part}.json")
                log.write(f"== {part}\n{(scratch / f'{part}.log').read_text(errors='replace')}\n")
    verdicts = Counter(row.verdict for row in results)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    text = f"{rows.table(results)}\n{summary} on {options.device}, in {time.monotonic() - started:.0f} s\n"
    (options.out / "gpu-check.txt").write_text(text)
    print(f"\n{text}", end="")
    return 1 if verdicts[rows.FAILED] else 0


if __name__ == "__main__":
    arguments = parse_options()
    if arguments.part:
        run_part(arguments)
    else:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            sys.exit(run_all(arguments, Path(folder)))
