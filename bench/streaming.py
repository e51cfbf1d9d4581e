"""ChessGPT's recipe on seven months of Parquet shaped like Lichess's: from a stand-in for the Hub, and beside a peer."""

import subprocess
import time
from pathlib import Path

from .herd import Herd, running
from .hub_server import serving
from .ingestion import peak_megabytes
from .machine import Limits

PACKAGES = ("pyarrow==27.0.0", "datasets==5.2.0", "chess==2.1.1")
MONTHS = [f"data/year=2025/month={month:02}" for month in range(1, 8)]
GROUP_ROWS = 10_000
TINY_SHAPE = "shape={width=32, layers=1, heads=2, feed_forward_width=64}"
STEPS = 24
# Six operations a token for each of chessgpt's parameters, at 40% of an H100's measured 774 TFLOP/s.
H100_TOKENS_PER_SECOND = 0.4 * 774e12 / (6 * 432e6)


def python(herd: Herd, module: str, *words: object) -> str:
    command = ["scripts/python.sh", *PACKAGES, "--", module, *map(str, words)]
    environment = herd.environment | {"HF_HOME": str(herd.folder / "hf"), "HF_HUB_OFFLINE": "1"}
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def data_set(herd: Herd) -> Path:
    """Each month's file is a link to the same one, which takes a seventh of the time and the disk."""
    folder = herd.folder / "lichess"
    if not folder.exists():
        games = herd.folder / "games.parquet"
        table = herd.folder / "month.parquet"
        herd(
            "convert",
            herd.options.data or herd.chess_data,
            "--game",
            "chess",
            "--to",
            "parquet",
            "--out",
            games,
        )
        python(
            herd, "bench.lichess_table", games, table, 1000 * herd.options.gigabytes / len(MONTHS), GROUP_ROWS
        )
        for month in MONTHS:
            (folder / month).mkdir(parents=True)
            (folder / month / "train-00000.parquet").hardlink_to(table)
    return folder


def from_the_hub(herd: Herd, _: Limits) -> None:
    folder = data_set(herd)
    gigabytes = sum(file.stat().st_size for file in folder.rglob("*.parquet")) / 1e9
    print(
        f"\nChessGPT's recipe at a tiny shape, on {gigabytes:.1f} GB in {len(MONTHS)} sources from a local Hub"
    )
    sources = [f"hf://datasets/owner/games/{month}/*.parquet" for month in MONTHS]
    recipe = ("--preset", "chessgpt", "--set", TINY_SHAPE, "--set", f"precision={herd.options.precision}")
    train = ("train", *sources, *recipe, "--set", "warmup=0.1", "--name")
    with serving(folder) as server:
        hub = {"HF_ENDPOINT": server.url, "HF_HOME": str(herd.folder / "hf"), "HF_TOKEN": "", "NO_PROXY": "*"}
        herd.environment |= hub
        started = time.perf_counter()
        herd(*train, "first", "--steps", 1)
        print(
            f"  a run of one step, from its start to its exit: {time.perf_counter() - started:.1f} s,"
            f" and {server.bytes_sent / 1e6:,.0f} MB downloaded",
            flush=True,
        )

        budget = ("--steps", STEPS, "--checkpoints", 4)
        with herd.kept_up():
            process = herd.start(*train, "unbroken", *budget)
            peak = peak_megabytes(process)
            unbroken = herd.finish(process)
            print(
                f"  {STEPS} steps: {unbroken['positions']:,} positions, and a peak of {peak:,.0f} MB",
                flush=True,
            )

            server.fault_period = 10
            with running(herd.start(*train, "broken", *budget)) as process:
                assert process.stderr
                killed_at = next(line for line in process.stderr if "published" in line).split(",")[0]
                process.kill()
                process.communicate()
            resumed = herd(*train, "broken", *budget, "--resume")
    verdict = "the same bits" if resumed["hash"] == unbroken["hash"] else "OTHER BITS"
    print(
        f"  killed once it had {killed_at}, and resumed, with {server.faults} faults of the server: {verdict}"
    )


def beside_datasets(herd: Herd, _: Limits) -> None:
    options = herd.options
    files = sorted(data_set(herd).rglob("*.parquet"))
    print(f"\nParquet to ChessGPT's batches, on {options.threads} threads")
    loader = ("--dry-run", "--preset", "chessgpt", "--set", "stream=true", "--threads", options.threads)
    ours = herd("train", *files, *loader)["loader_positions_per_second"]
    cores = H100_TOKENS_PER_SECOND * options.threads / ours
    print(f"  Herd: {ours:,.0f} positions/s", flush=True)
    print(f"  an H100 at {H100_TOKENS_PER_SECOND:,.0f} tokens/s needs {cores:.2f} cores", flush=True)
    for parser in ("read_game", "push_san"):
        theirs = float(python(herd, "bench.peer_datasets", parser, options.seconds, options.threads, *files))
        print(
            f"  datasets with {parser}: {theirs:,.0f}, and Herd is {ours / theirs:.0f} times as fast",
            flush=True,
        )
