"""Makes a Parquet file shaped like those of Lichess's data set, from a smaller one that Herd wrote.

Usage: GAMES.parquet OUT.parquet MEGABYTES ROWS_IN_A_GROUP
"""

import datetime
import random
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

DISTINCT_ROWS = 10_000


def with_clocks(movetext: str, chance: random.Random) -> str:
    *moves, result = (word for word in movetext.split() if not word.endswith("."))
    seconds = [600, 600]
    words = []
    for ply, move in enumerate(moves):
        left = seconds[ply % 2] = max(0, seconds[ply % 2] - chance.randrange(12))
        dots = "..." if ply % 2 else "."
        words.append(f"{ply // 2 + 1}{dots} {move} {{ [%clk 0:{left // 60:02}:{left % 60:02}] }}")
    return " ".join([*words, result])


def row(game: dict[str, str], chance: random.Random) -> dict[str, object]:
    # Opponents are close in rating, and in about a third of the games both have 1800 or more.
    rating = round(chance.gauss(1650, 400))
    return {
        "Event": "Rated Rapid game",
        "Site": f"game/{chance.getrandbits(48):012x}",
        "White": f"player{chance.randrange(10**6)}",
        "Black": f"player{chance.randrange(10**6)}",
        "Result": game["Result"],
        "WhiteElo": rating,
        "BlackElo": rating + chance.randrange(-50, 50),
        "WhiteRatingDiff": chance.randrange(-9, 9),
        "BlackRatingDiff": chance.randrange(-9, 9),
        "UTCDate": datetime.date(2025, 7, 1),
        "UTCTime": datetime.time(chance.randrange(24), chance.randrange(60)),
        "ECO": f"B{chance.randrange(100):02}",
        "Termination": "Normal",
        "TimeControl": "600+0",
        "movetext": with_clocks(game["movetext"], chance),
    }


def write(games_path: str, out: Path, megabytes: float, group_rows: int) -> None:
    chance = random.Random(0)
    games = [game for game in pq.read_table(games_path).to_pylist() if not game.get("FEN")]
    rows = pa.Table.from_pylist([row(chance.choice(games), chance) for _ in range(DISTINCT_ROWS)])
    group = pa.concat_tables([rows] * max(1, group_rows // DISTINCT_ROWS))
    with pq.ParquetWriter(out, rows.schema) as writer:
        while out.stat().st_size < megabytes * 1e6:
            writer.write_table(group, row_group_size=group_rows)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
