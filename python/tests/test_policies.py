"""A callable as a player."""

import math
import os
import signal
import threading
from pathlib import Path
from typing import Any

import herd
import numpy as np
import pytest
from support import captures, with_material


@pytest.mark.parametrize("game", ["xiangqi", "chess"])
def test_a_policy_gets_whole_batches_on_the_calling_thread_and_its_moves_are_played(game: Any) -> None:
    sizes = []
    threads = set()

    def watched(batch: herd.Batch) -> Any:
        sizes.append(len(batch))
        threads.add(threading.current_thread())
        return captures(batch)

    report = herd.match(watched, "random", game=game, games=2000, max_plies=60, seed=1)
    assert report.games == 2000 and report.wins + report.draws + report.losses == 2000
    assert max(sizes) >= 100 and threads == {threading.current_thread()}
    for played in report.table().slice(0, 20).to_pylist():
        replayed = herd.Game(game)
        side = 0 if played["first"].startswith("model:watched") else 1
        for move in played["moves"].split():
            if replayed.side == side:
                assert move == replayed.legal_moves[captures(herd.Batch([replayed])).argmax()]
            replayed.play(move)


def test_the_games_follow_from_the_seed_however_they_are_batched() -> None:
    def games(**worker: Any) -> Any:
        sampled = herd.player(captures, temperature=1)
        return herd.match(sampled, with_material, games=60, max_plies=40, seed=1, **worker).table()["moves"]

    assert games(threads=1, batch_games=7) == games(threads=4)


def test_search_and_clocks_make_use_of_a_policys_values() -> None:
    searching = herd.player(with_material, sims=32)
    assert herd.match(searching, herd.player(with_material, temperature=1), games=20, seed=1).score > 0.7
    timed = herd.match(herd.player(with_material, movetime=5), "random", games=2, max_plies=10)
    assert timed.games == 2 and timed.ms_per_move[0] > timed.ms_per_move[1]
    with pytest.raises(herd.JobFailedError, match="value"):
        herd.match(herd.player(captures, sims=8), "random", games=2)


def test_an_exception_fails_the_job_with_its_traceback_and_is_never_scored() -> None:
    def broken(batch: herd.Batch) -> Any:
        return captures(batch) if batch.plies.max() < 6 else 1 / 0

    with pytest.raises(herd.JobFailedError, match=r"(?s)in broken.*ZeroDivisionError") as raised:
        herd.match(broken, "random", games=20, id="broken")
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    report = herd.report("broken")
    assert (report.state, report.games) == ("failed", 0) and "ZeroDivisionError" in report.message


WRONG_ANSWERS = {
    "a logit that is NaN": lambda batch: np.r_[np.nan, captures(batch)[1:]],
    "a logit that is inf": lambda batch: captures(batch) + np.inf,
    "-inf for every legal move": lambda batch: captures(batch) - np.inf,
    "logits of shape .* one for each legal move": lambda batch: captures(batch)[:, None],
    "None for its logits": lambda batch: None,
    "values of shape .* one for each position": lambda batch: (captures(batch), captures(batch)),
    "a value that is NaN": lambda batch: (captures(batch), np.full(len(batch), np.nan)),
    "a value that is 2": lambda batch: (captures(batch), np.full(len(batch), 2)),
}


@pytest.mark.parametrize("complaint", WRONG_ANSWERS)
def test_a_wrong_answer_fails_the_job(complaint: str) -> None:
    with pytest.raises(herd.JobFailedError, match=complaint):
        herd.match(WRONG_ANSWERS[complaint], "random", games=2)


def test_minus_infinity_rules_a_move_out_in_an_array_of_any_type_or_layout() -> None:
    def only_pawns(batch: herd.Batch) -> Any:
        logits = np.where(batch.boards[batch.rows, batch.moves[:, 0]] == 1, 0.0, -np.inf)
        return np.c_[logits, logits][:, 0]

    answer = herd.predict(herd.player(only_pawns, temperature=1), herd.Game("chess"))
    assert answer.move[1] == "2" and answer.value is None
    assert answer.probabilities["g1f3"] == 0 and answer.probabilities["e2e4"] == pytest.approx(1 / 16)


@pytest.mark.parametrize("search", [{"lookahead": 1}, {"sims": 64}, {"sims": 300}, {"movetime": 5}])
def test_a_search_does_not_play_a_move_that_is_ruled_out(search: dict[str, Any]) -> None:
    def no_rook_moves(batch: herd.Batch) -> Any:
        return np.where(batch.boards[batch.rows, batch.moves[:, 0]] == 4, -np.inf, 0), np.zeros(len(batch))

    rook_can_mate = herd.Game("chess", fen="6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1")
    assert herd.predict(herd.player(no_rook_moves, **search), rook_can_mate).move.startswith("e1")


def test_ctrl_c_cancels_the_job() -> None:
    def interrupted(batch: herd.Batch) -> Any:
        if batch.plies.max() > 10:
            os.kill(os.getpid(), signal.SIGINT)
        return captures(batch)

    with pytest.raises(KeyboardInterrupt):
        herd.match(interrupted, "random", games=1_000_000, id="long")
    assert herd.report("long").state == "cancelled"


def test_other_threads_run_while_herd_works() -> None:
    def cancel_once_it_has_begun() -> None:
        while not herd.jobs():
            pass
        herd.cancel("endless")

    thread = threading.Thread(target=cancel_once_it_has_begun)
    thread.start()
    assert herd.match("alphabeta:depth=8", "random", games=1_000_000, id="endless").state == "cancelled"
    thread.join()


def test_score_measures_a_policy_on_recorded_games(tmp_path: Path) -> None:
    games = tmp_path / "games.pgn"
    games.write_text("1. e4 d5 2. exd5 *\n")

    def uniform(batch: herd.Batch) -> Any:
        return np.zeros(len(batch.moves))

    scored = herd.score(uniform, games)
    assert (scored.games, scored.positions) == (1, 3)
    assert scored.perplexity == pytest.approx(math.prod([20, 20, 31]) ** (1 / 3))
    assert herd.score(captures, games).accuracy == pytest.approx(1 / 3)
