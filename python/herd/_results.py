"""Results, which show as tables in a notebook."""

from __future__ import annotations

import html
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _herd, _native
from ._keywords import ClusterKeywords

if TYPE_CHECKING:
    import pyarrow

# The columns of a report's table, as far as its rows have them.
COLUMNS = (
    "player",
    "nodes",
    "value",
    "games",
    "wins",
    "draws",
    "losses",
    "score",
    "elo",
    "elo_low",
    "elo_high",
)


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "" if value is None else html.escape(f"{value:.4g}" if isinstance(value, float) else str(value))


def _html_table(rows: Sequence[Mapping[str, Any]], columns: Iterable[str], caption: str = "") -> str:
    shown = [column for column in columns if any(column in row for row in rows)]
    head = "".join(f"<th>{_cell(column)}</th>" for column in shown)
    cells = ("".join(f"<td>{_cell(row.get(column))}</td>" for column in shown) for row in rows)
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    return f"<table><caption>{_cell(caption)}</caption><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


class Result(dict[str, Any]):
    """What the command prints with `--json`. Its keys are also attributes."""

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(f"there is no {key}, only {', '.join(self)}") from None

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self]


def parse(text: str) -> Any:
    return json.loads(text, object_hook=Result)


class Rows(list[Result]):
    """A listing."""

    def _repr_html_(self) -> str:
        return _html_table(self, self[0] if self else ())


class Report(Result):
    """The results of a job, a ladder or a tournament, such as `wins`, `draws`, `losses` and `elo`.

    Its games stay in the cluster, from which the methods read them.
    """

    def __init__(self, job: str, fields: str, summary: str, keywords: Mapping[str, object]) -> None:
        super().__init__({"job": job, **parse(fields)})
        self._summary = summary
        self._cluster = {key: keywords[key] for key in ClusterKeywords.__annotations__ if key in keywords}

    def table(self) -> pyarrow.Table:
        """A row for each game."""
        return self._arrow("games")

    def moves(self) -> pyarrow.Table:
        """A row for each move, with its probability, value, engine's score and time where there is one."""
        return self._arrow("moves")

    def batches(
        self, size: int = 1024, *, player: int | None = None, epochs: int = 1, seed: int | None = None
    ) -> Iterator[_herd.TrainingBatch]:
        """The positions after the openings, shuffled. With `player` 0 or 1, only those in which that one moved."""
        keywords = {**self._cluster, "size": size, "player": player, "epochs": epochs, "seed": seed}
        return _native.call(_herd.job_batches, keywords, self.job)

    def _arrow(self, rows: str) -> pyarrow.Table:
        import pyarrow

        return pyarrow.ipc.open_stream(_native.call(_herd.table, self._cluster, self.job, rows)).read_all()

    def __repr__(self) -> str:
        return self._summary

    def _repr_html_(self) -> str:
        rows = self.get("ratings") or self.get("rungs") or [self]
        return _html_table(rows, COLUMNS, " against ".join(entry.spec for entry in self.get("players", [])))
