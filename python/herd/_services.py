"""Work that goes on until it is stopped: a worker, and a loop that rates checkpoints."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from . import _herd, _native
from ._console import Console
from ._keywords import ClusterKeywords, Families, RulesName
from ._results import Result, parse

if TYPE_CHECKING:
    from typing_extensions import Unpack


class BlockConsole(Console):
    """For work that goes on beside a `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self.started = threading.Event()
        self.has_block_ended = False
        self.has_block_failed = False

    def check_interrupt(self) -> None:
        if self.has_block_failed:
            raise KeyboardInterrupt

    def may_end(self) -> bool:
        self.started.set()
        return self.has_block_ended


@contextmanager
def _beside(
    function: Callable[..., Any], keywords: Mapping[str, object], *arguments: object
) -> Iterator[Future[Any]]:
    """Starts the work on a thread before the block, and waits for it after. An exception interrupts it."""
    console = BlockConsole()
    with ThreadPoolExecutor(1, "herd") as pool:
        work = pool.submit(_native.call, function, keywords, *arguments, console=console)
        work.add_done_callback(lambda _: console.started.set())
        try:
            console.started.wait()
            if work.done():
                work.result()
            yield work
            console.has_block_ended = True
            work.result()
        except BaseException:
            console.has_block_failed = True
            raise


def serve(families: Families, *, metrics: str | None = None, **keywords: Unpack[ClusterKeywords]) -> None:
    """Runs a worker that also plays checkpoints of these families, until Ctrl-C or SIGTERM.

    For each family, `load(path)` makes a policy from the file of a checkpoint. With no `cluster`, it keeps the
    home's embedded cluster up, as `herd up` does.
    """
    takes_signal = threading.current_thread() is threading.main_thread()
    takes_signal = takes_signal and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    if takes_signal:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        _native.call(_herd.serve, {**keywords, "metrics": metrics}, dict(families))
    finally:
        if takes_signal:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def serving(families: Families, **keywords: Unpack[ClusterKeywords]) -> Iterator[None]:
    """As `serve`, on a thread of its own for the length of a `with` block."""
    with _beside(_herd.serve, keywords, dict(families)):
        yield


@contextmanager
def rating(
    name: str,
    *,
    anchors: Sequence[str] | None = None,
    games: int | None = None,
    max_plies: int | None = None,
    seed: int | None = None,
    settings: str | None = None,
    rules: RulesName | None = None,
    gate: Mapping[str, object] | None = None,
    keep: Mapping[str, int] | None = None,
    **keywords: Unpack[ClusterKeywords],
) -> Iterator[Result]:
    """For a `with` block, rates the newest checkpoint of `name`, and moves `name@best` if it passes.

    Checkpoints that are overtaken while a round is being played are never rated.

    The keywords are those of a loop file's `[rate]`, and `gate` and `keep` are its other tables. The end of the block
    waits until the last checkpoint has been rated. The result then has the `rounds` and the `best`.
    """
    given = {"anchors": anchors, "games": games, "max_plies": max_plies, "seed": seed, "settings": settings}
    rate = {key: value for key, value in given.items() if value is not None}
    tables = {"name": name, "rules": rules, "rate": rate, "gate": gate, "keep": keep}
    history = Result()
    with _beside(_herd.rate, {**keywords, **tables}) as work:
        yield history
    history.update(parse(work.result()))
