"""Publishing models, and measuring them on positions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from . import _herd, _native
from ._keywords import ClusterKeywords, File, Files, GameName, Policy, as_list
from ._players import Player, Policies
from ._results import Result, Rows, parse

if TYPE_CHECKING:
    from typing_extensions import Unpack


def publish(
    weights: File | bytes,
    *,
    name: str,
    family: str,
    step: int,
    game: GameName | None = None,
    tags: Sequence[str] = (),
    keep: int = 0,
    parameters: int = 0,
    validation_loss: float | None = None,
    **keywords: Unpack[ClusterKeywords],
) -> Result:
    """Stores a file, which Herd never opens, as the checkpoint `name@step`, and moves `latest` and `tags` to it.

    Steps must rise, and a name keeps to one family. Workers that `serve` the family play it. With no `game`, it
    plays whichever a job asks for, and xiangqi in a loop. If `keep` is not 0, all but that many newest checkpoints are
    deleted, unless a tag or a job needs them.
    """
    data = weights if isinstance(weights, bytes) else Path(weights).read_bytes()
    checkpoint = {
        "name": name,
        "family": family,
        "step": step,
        "game": game,
        "tags": [tags] if isinstance(tags, str) else tags,
        "keep": keep,
        "parameters": parameters,
        "validation_loss": validation_loss,
    }
    return Result(parse(_native.call(_herd.publish, {**keywords, **checkpoint}, data)))


def download(model: str, **keywords: Unpack[ClusterKeywords]) -> bytes:
    """The bytes that were published as `model`, which is NAME or NAME@TAG."""
    return _native.call(_herd.download, keywords, model)


def models(**keywords: Unpack[ClusterKeywords]) -> Rows:
    """Lists every checkpoint."""
    names = parse(_native.call(_herd.models, keywords))
    return Rows(checkpoint for name in names for checkpoint in name.checkpoints)


def tag(model: str, tag: str, **keywords: Unpack[ClusterKeywords]) -> None:
    """Points a tag at a checkpoint."""
    _native.call(_herd.tag, keywords, model, tag)


def score(
    model: str | Policy,
    data: Files,
    *,
    game: GameName | None = None,
    precision: str | None = None,
    **keywords: Unpack[ClusterKeywords],
) -> Result:
    """Measures the accuracy and perplexity of a callable, or of one of Herd's models, on recorded games."""
    settings = {**keywords, "data": as_list(data), "game": game, "precision": precision}
    return Result(parse(_native.call(_herd.score, settings, model)))


def predict(model: Player, game: _herd.Game, **keywords: Unpack[ClusterKeywords]) -> Result:
    """Any player's `move` in the game's position.

    A model also gives `probabilities`, of each legal move before any search, and the mover's `value` if it has one.
    """
    policies = Policies()
    spec = policies.spec(model)
    policy = next(iter(policies.by_family.values()), None)
    return Result(parse(_native.call(_herd.predict, keywords, spec, policy, game)))
