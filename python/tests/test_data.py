"""Batches to train on."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import herd
import numpy as np
import pytest
from support import captures, with_material


def lines(batches: Iterable[herd.TrainingBatch]) -> list[tuple[Any, ...]]:
    """Each position as the moves that led to it, and then the one that was played."""
    return [
        tuple(map(tuple, [*batch.history[row, :plies].tolist(), batch.moves[batch.played[row]].tolist()]))
        for batch in batches
        for row, plies in enumerate(batch.plies)
    ]


def chess_name(move: tuple[int, ...]) -> str:
    squares = "".join(f"{'abcdefgh'[square % 8]}{square // 8 + 1}" for square in move[:2])
    return squares + "  nbrq"[move[2]].strip()


def test_an_epoch_has_each_position_once_in_an_order_that_follows_from_the_seed(tmp_path: Path) -> None:
    games = tmp_path / "games.pgn.zst"
    report = herd.selfplay("random", game="chess", games=30, max_plies=50, seed=1, out=games)
    recorded = [moves.split() for moves in report.table()["moves"].to_pylist()]
    wanted = sorted(moves[: ply + 1] for moves in recorded for ply in range(len(moves)))

    batches = list(herd.batches(games, 64, seed=1, shuffle=500))
    assert {len(batch) for batch in batches[:-1]} == {64}
    assert sorted([list(map(chess_name, line)) for line in lines(batches)]) == wanted
    assert len(set(batches[0].plies)) > 20
    assert lines(herd.batches(games, 64, seed=1, shuffle=500)) == lines(batches)
    assert lines(herd.batches(games, 64, seed=2, shuffle=500)) != lines(batches)
    assert sum(map(len, herd.batches(games, 64, epochs=3))) == 3 * len(wanted)

    replayed = herd.Batch(
        [herd.Game("chess", moves=list(map(chess_name, line[:-1]))) for line in lines(batches[:1])]
    )
    assert (replayed.boards == batches[0].boards).all() and (replayed.moves == batches[0].moves).all()


def test_results_are_the_movers_and_bad_games_are_named(
    tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    games = tmp_path / "games.pgn"
    games.write_text(
        '[Result "0-1"]\n\n1. e4 e5 0-1\n\n[Result "*"]\n\n1. Ke3 *\n\n[Result "*"]\n\n1. d4 d5 2. c4 *\n'
    )
    (batch,) = herd.batches(games)
    known = ~np.isnan(batch.results)
    assert len(batch) == 5 and sorted(zip(batch.sides[known], batch.results[known])) == [(0, -1), (1, 1)]
    assert "Ke3" in capsys.readouterr().err
    with pytest.raises(herd.HerdError, match="absent.pgn"):
        next(herd.batches(tmp_path / "absent.pgn"))


def test_rollouts_give_the_learners_positions_with_its_probabilities_and_values() -> None:
    def learner(batch: herd.Batch) -> Any:
        return captures(batch), with_material(batch)[1]

    (batch,) = herd.rollouts(learner, "random", games=10, max_plies=20, seed=1)
    assert len(batch) == 100
    weights = np.exp(captures(batch))
    drawn = weights[batch.played] / np.add.reduceat(weights, batch.starts)
    assert batch.probabilities == pytest.approx(drawn, rel=1e-3)
    assert batch.values == pytest.approx(learner(batch)[1], abs=1e-3)
