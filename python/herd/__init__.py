"""Rates models of your own at xiangqi and chess, by playing very many games.

Any callable is a player. It gets a `Batch` of positions, and returns a logit for each legal move:

    def captures(batch):
        return -batch.boards[batch.rows, batch.moves[:, 1]]

    print(herd.match(captures, "random", game="xiangqi", games=2000))
"""

from ._data import batches
from ._errors import HerdError, InvalidError, JobFailedError, NotFoundError
from ._herd import Batch, Game, TrainingBatch, __version__
from ._jobs import (
    cancel,
    delete,
    jobs,
    ladder,
    match,
    report,
    resume,
    rollouts,
    selfplay,
    tournament,
    wait,
    workers,
)
from ._keywords import Policy
from ._models import download, models, predict, publish, score, tag
from ._players import player
from ._results import Report, Result
from ._services import rating, serve, serving

__all__ = [
    "Batch",
    "Game",
    "HerdError",
    "InvalidError",
    "JobFailedError",
    "NotFoundError",
    "Policy",
    "Report",
    "Result",
    "TrainingBatch",
    "__version__",
    "batches",
    "cancel",
    "delete",
    "download",
    "jobs",
    "ladder",
    "match",
    "models",
    "player",
    "predict",
    "publish",
    "rating",
    "report",
    "resume",
    "rollouts",
    "score",
    "selfplay",
    "serve",
    "serving",
    "tag",
    "tournament",
    "wait",
    "workers",
]
