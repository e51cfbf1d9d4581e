import argparse
import csv
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch

from . import machine, peer
from .shape import Shape

ELEMENT_BYTES = {"bf16": 2, "f32": 4}


class Herd:
    """Runs commands on an embedded cluster of its own."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        settings = {
            "HOME": str(folder),
            "DEVICE": options.device,
            "THREADS": str(options.threads),
            "CLUSTER": "",
        }
        self.environment = os.environ | {f"HERD_{name}": value for name, value in settings.items()}

    def __call__(self, *words: object) -> Any:
        command = [self.options.herd, *map(str, words), "--json"]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        return json.loads(done.stdout)

    def timed_match(self, player: str, trial_games: int) -> Any:
        """The median of matches against `random`, each sized to take about --seconds."""
        words = ("match", player, "random", "--max-plies", 300)
        trial = self(*words, "--games", trial_games)
        games = 2 * max(1, round(trial_games / trial["seconds"] * self.options.seconds / 2))
        results = [self(*words, "--games", games, "--seed", seed) for seed in range(self.options.runs)]
        return sorted(results, key=lambda result: result["seconds"])[len(results) // 2]

    def trained(self, preset: str, data: Path) -> tuple[Path, float]:
        """A checkpoint that plays well enough for its games to have a real length, and its positions/s."""
        run = self("train", data, "--name", preset, "--preset", preset, "--minutes", self.options.minutes)
        self("models", "export", preset, self.folder / preset)
        return self.folder / preset, run["positions"] / run["seconds"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--herd", default="target/release/herd", help="the binary")
    parser.add_argument("--data", type=Path, help="games to train on; without, alphabeta plays some")
    parser.add_argument("--presets", nargs="+", default=["sighted-tiny", "sighted-small"], help="to time")
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    parser.add_argument("--precision", choices=ELEMENT_BYTES, default="bf16", help="for Herd and the peer")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both")
    parser.add_argument("--minutes", type=float, default=0.5, help="of training for each preset")
    parser.add_argument("--seconds", type=float, default=5, help="of each timed match")
    parser.add_argument("--runs", type=int, default=3, help="to take the median of")
    return parser.parse_args()


def report(herd: Herd, options: argparse.Namespace) -> None:
    torch.set_num_threads(options.threads)
    dtype = torch.bfloat16 if options.precision == "bf16" else torch.float32
    matrix_rate, bandwidth = machine.matrix_rate(options.device, dtype), machine.bandwidth(options.device)
    print(f"{herd('workers')['workers'][0]['device']}, {options.threads} threads, {options.precision}")
    print(f"matrix rate {matrix_rate / 1e9:,.0f} GFLOP/s, bandwidth {bandwidth / 1e9:,.0f} GB/s")
    result = herd.timed_match("random", 4000)
    print(f"random against random: {result['plies'] / result['seconds']:,.0f} plies/s", flush=True)

    data = options.data or herd.folder / "games.pgn"
    if not options.data:
        herd("selfplay", "alphabeta:depth=2", "--games", 3000, "--seed", 0, "--out", data)
    for preset in options.presets:
        checkpoint, positions_per_second = herd.trained(preset, data)
        shape, trial_games = Shape.of(checkpoint), 1000 if options.device == "cpu" else 100_000
        result = herd.timed_match(f"model:{checkpoint},precision={options.precision}", trial_games)
        herd("report", result["job"], "--csv", herd.folder / "games.csv")
        with (herd.folder / "games.csv").open() as rows:
            games = [(int(row["plies"]), row["second"] == "random") for row in csv.DictReader(rows)]
        work = [shape.least_work(*game, ELEMENT_BYTES[options.precision]) for game in games]
        floor = sum(flops / matrix_rate + cache / bandwidth for flops, cache in work)
        length = round(statistics.mean(plies for plies, _ in games))
        ours = result["plies"] / result["seconds"]
        theirs = peer.tokens_per_second(shape, length, options.device, dtype, options.runs)
        print(
            f"\n{preset} against random, {len(games):,} games of {length} plies on average\n"
            f"  Herd          {len(games) / result['seconds']:,.0f} games/s, {ours:,.0f} plies/s\n"
            f"  floor         {len(games) / floor:,.0f} games/s: Herd is at {floor / result['seconds']:.0%}\n"
            f"  PyTorch loop  {theirs:,.0f} tokens/s: Herd is {ours / theirs:.2f} times as fast\n"
            f"  training      {positions_per_second:,.0f} positions/s",
            flush=True,
        )


if __name__ == "__main__":
    arguments = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        report(Herd(arguments, Path(scratch)), arguments)
