"""Playing games, and managing the jobs that play them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from . import _herd, _native
from ._keywords import ClusterKeywords, ExportKeywords, File, JobKeywords, as_list
from ._players import Player, Policies, PolicyPlayer, player
from ._results import Report, Rows, parse

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _play(kind: str, players: Sequence[Player], keywords: dict[str, Any], **series: Any) -> Report:
    policies = Policies()
    specs = [policies.spec(entrant) for entrant in players]
    if series.get("anchor") is not None:
        series["anchor"] = policies.spec(series["anchor"])
    keywords["series"] = series or None
    keywords["openings"] = as_list(keywords.get("openings") or [])
    families = dict(keywords.pop("families", None) or {})
    return Report(*_native.call(_herd.play, keywords, kind, specs, policies.by_family, families), keywords)


def match(player: Player, opponent: Player, *, games: int, **keywords: Unpack[JobKeywords]) -> Report:
    """Plays two players against each other, and rates the first.

    A player is a callable, a `herd.player`, or a string as for the command, such as "random", "model:m@best" or
    "engine:stockfish,nodes=100". A callable is called on this thread, with one batch at a time. If it raises an
    exception or returns a wrong answer, this raises `JobFailedError`. Ctrl-C cancels the job.

    With `families`, as for `serve`, this process also runs published models of those families.
    """
    return _play("match", [player, opponent], {**keywords, "games": games})


def selfplay(
    player: Player, *, games: int, out: File | None = None, **keywords: Unpack[JobKeywords]
) -> Report:
    """Has one player play both sides. `out` is a file for the games, as PGN."""
    return _play("selfplay", [player], {"pgn": out, **keywords, "games": games})


def ladder(
    player: Player,
    *,
    engine: str,
    games: int,
    nodes: Sequence[int] | None = None,
    steps: str | None = None,
    ratings: Sequence[float] | None = None,
    **keywords: Unpack[JobKeywords],
) -> Report:
    """Finds the `nodes`, or other `steps`, at which an engine is level with a player. `games` is for each rung."""
    return _play(
        "ladder",
        [player],
        {**keywords, "games": games},
        engine=engine,
        nodes=nodes,
        steps=steps,
        ratings=ratings,
    )


def tournament(
    *players: Player | Sequence[Player],
    games: int,
    gauntlet: bool = False,
    anchor: Player | None = None,
    anchor_elo: float | None = None,
    **keywords: Unpack[JobKeywords],
) -> Report:
    """Plays several players, or a list of them, against each other. `games` is for each pairing."""
    entrants: list[Any] = []
    for given in players:
        entrants.extend(given if isinstance(given, (list, tuple)) else [given])
    return _play(
        "tournament",
        entrants,
        {**keywords, "games": games},
        gauntlet=gauntlet,
        anchor=anchor,
        anchor_elo=anchor_elo,
    )


def rollouts(
    learner: Player, opponent: Player, *, games: int, size: int = 1024, **keywords: Unpack[JobKeywords]
) -> Iterator[_herd.TrainingBatch]:
    """Plays a match, and gives the positions in which the learner moved as shuffled batches.

    A bare callable draws its moves at temperature 1, so that `probabilities` are those of its draws.
    """
    if not isinstance(learner, (str, PolicyPlayer)):
        learner = player(learner, temperature=1)
    return match(learner, opponent, games=games, **keywords).batches(
        size, player=0, seed=keywords.get("seed")
    )


def report(job: str, **keywords: Unpack[ExportKeywords]) -> Report:
    """A job, a ladder or a tournament as it stands."""
    return Report(*_native.call(_herd.report, keywords, job, False), keywords)


def wait(job: str, **keywords: Unpack[ExportKeywords]) -> Report:
    """Follows a job until it stops. Ctrl-C leaves it running."""
    return Report(*_native.call(_herd.report, keywords, job, True), keywords)


def jobs(**keywords: Unpack[ClusterKeywords]) -> Rows:
    """Lists the jobs."""
    return Rows(parse(_native.call(_herd.jobs, keywords)))


def workers(**keywords: Unpack[ClusterKeywords]) -> Rows:
    """Lists the workers."""
    return Rows(parse(_native.call(_herd.workers, keywords)))


def cancel(job: str, **keywords: Unpack[ClusterKeywords]) -> None:
    """Stops a job, and keeps the games that it has."""
    _native.call(_herd.change_job, keywords, job, "cancel")


def resume(job: str, **keywords: Unpack[ClusterKeywords]) -> None:
    """Goes on with a paused, cancelled or failed job. On a cluster that does not stay up, it also waits for it."""
    _native.call(_herd.change_job, keywords, job, "resume")


def delete(job: str, **keywords: Unpack[ClusterKeywords]) -> None:
    """Removes a job that is not running, with its games."""
    _native.call(_herd.change_job, keywords, job, "delete")
