"""Matches, series and jobs."""

from pathlib import Path

import herd
import pytest
from support import captures


def test_a_tournament_rates_callables_among_other_players() -> None:
    named = herd.player(captures, name="<b>bold", temperature=1)
    report = herd.tournament([captures, named, "random"], games=40, seed=1, anchor="random")
    assert len(report.matches) == 3 and report.table().num_rows == 120
    assert report.ratings[-1].player == "random" and report.ratings[-1].anchor
    page = report._repr_html_()
    assert page.count("<tr>") == 4 and "model:captures-" in page and "<b>" not in page


def test_a_method_can_be_a_tournaments_anchor() -> None:
    class Net:
        def forward(self, batch: herd.Batch) -> object:
            return captures(batch)

    net = Net()
    report = herd.tournament("random", net.forward, games=2, max_plies=10, anchor=net.forward)
    assert [rating.player.split("-")[0] for rating in report.ratings if rating.anchor] == ["model:forward"]


def test_a_ladder_plays_a_callable_against_an_engine(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("HERD_ENGINES")
    report = herd.ladder(captures, engine="fairy-stockfish", nodes=[16, 256], games=2, max_plies=20)
    assert [(rung.nodes, rung.games) for rung in report.rungs] == [(16, 2), (256, 2)]
    moves = report.moves()
    assert moves["score"].null_count < moves.num_rows and moves["probability"].null_count < moves.num_rows


def test_keywords_are_the_commands_flags(tmp_path: Path) -> None:
    book = tmp_path / "book.txt"
    book.write_text("h2e2 h9g7\n")
    out = tmp_path / "games.pgn"
    report = herd.match(
        "greedy", "random", games=2000, sprt=(0, 50), rules="pikafish", openings=book, pgn=out
    )
    assert report.sprt.verdict and report.games < 2000 and report.rules == "pikafish"
    assert out.read_text().count("[Event") == report.games
    assert all(moves.startswith("h2e2 h9g7") for moves in report.table()["moves"].to_pylist())


def test_jobs_are_listed_and_deleted_in_the_home_that_is_named(tmp_path: Path) -> None:
    report = herd.selfplay(captures, games=3, max_plies=10, id="own", home=tmp_path / "other")
    assert report.table().num_rows == 3 and herd.jobs() == []
    listed = herd.jobs(home=tmp_path / "other")
    assert [(job.job, job.state) for job in listed] == [
        ("own", "done")
    ] and "<td>own</td>" in listed._repr_html_()
    herd.delete("own", home=tmp_path / "other")
    with pytest.raises(herd.NotFoundError):
        report.table()


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"games": 3}, "pairs"),
        ({"games": 0}, "games"),
        ({"games": "many"}, "games"),
        ({"games": 2, "max_ply": 5}, "max_ply"),
        ({"games": 2, "game": "go"}, "go"),
        ({"games": 2, "threads": 0}, "threads"),
        ({"games": 2, "alpha": float("nan")}, "alpha cannot be nan"),
        ({"games": 2, "policy": captures}, "policy cannot be <function"),
        ({"games": 2, "detach": True}, "detach"),
    ],
)
def test_a_wrong_keyword_is_named(keywords: dict[str, object], complaint: str) -> None:
    with pytest.raises(herd.InvalidError, match=complaint):
        herd.match(captures, "random", **keywords)  # type: ignore[arg-type]
