"""Times Herd beside the machine's limits and its peers. docs/performance.md has the method."""

import argparse
import os
import tempfile
from pathlib import Path

import torch

from . import browser, cluster, commands, host, ingestion, play, search, streaming, training, uci_clock
from .herd import Herd
from .machine import Limits, has_bf16

DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}
PARTS = {
    "peers": play.beside_peers,
    "play": play.other_models,
    "rules": play.rules,
    "search": search.report,
    "uci": uci_clock.report,
    "cluster": cluster.report,
    "host": host.report,
    "commands": commands.report,
    "training": training.report,
    "ingestion": ingestion.report,
    "streaming": streaming.from_the_hub,
    "tables": streaming.beside_datasets,
    "browser": browser.report,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="to run")
    parser.add_argument(
        "--herd", default="target/release/herd", help="the binary, with the examples beside it"
    )
    parser.add_argument("--data", type=Path, help="games to train on; without, alphabeta plays some")
    parser.add_argument("--games", type=int, default=3000, help="how many it plays")
    parser.add_argument("--gigabytes", type=float, default=5, help="of Parquet to stream")
    parser.add_argument("--presets", nargs="+", default=["sighted-tiny", "sighted-small"], help="to play")
    parser.add_argument(
        "--training-presets",
        nargs="+",
        default=["chess-llama-tiny", "chess-llama", "sighted-tiny"],
        help="to train; a Llama is compared with PyTorch",
    )
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    parser.add_argument("--precision", choices=DTYPES, help="for Herd and the peers; bf16 where it is native")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both")
    parser.add_argument("--minutes", type=float, default=0.5, help="of training before play")
    parser.add_argument("--seconds", type=float, default=10, help="of each timed match or training")
    parser.add_argument("--uci-games", type=int, default=20, help="to play on a clock")
    parser.add_argument("--runs", type=int, default=3, help="to take the median of")
    options = parser.parse_args()
    options.precision = options.precision or ("bf16" if has_bf16(options.device) else "f32")
    return options


def report(herd: Herd, options: argparse.Namespace) -> None:
    torch.set_num_threads(options.threads)
    limits = Limits(options.device, DTYPES[options.precision])
    print(f"{herd('workers')['workers'][0]['device']}, {options.threads} threads, {options.precision}")
    print(
        f"matrix rate {limits.matrix_rate / 1e9:,.0f} GFLOP/s, bandwidth {limits.bandwidth / 1e9:,.0f} GB/s"
    )
    for part in options.parts:
        PARTS[part](herd, limits)


if __name__ == "__main__":
    arguments = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        arguments.scratch = Path(scratch)
        report(Herd(arguments, arguments.scratch), arguments)
