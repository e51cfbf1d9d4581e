"""Calls into the extension."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from ._console import Console
from ._errors import InvalidError, JobFailedError

PREFIX = Path(__file__).parent / "prefix"
PROGRAM = PREFIX / "bin/herd"

Result = TypeVar("Result")


def _plain(value: Any) -> Any:
    """Paths, and NumPy's numbers and arrays, as JSON has them."""
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def usual_device() -> str:
    """Without CUDA's libraries, which come with Herd's own LibTorch, `auto` would fail on a machine with a GPU."""
    return os.environ.get("HERD_DEVICE") or ("auto" if (PREFIX / "lib/herd/nvidia").exists() else "cpu")


def encode(keywords: Mapping[str, object]) -> str:
    # Each is tried alone, so that the error can name it.
    for name, value in keywords.items():
        try:
            json.dumps(value, default=_plain, allow_nan=False)
        except (TypeError, ValueError):
            raise InvalidError(f"{name} cannot be {value!r:.80} here") from None
    return json.dumps(keywords, default=_plain)


def call(
    function: Callable[..., Result],
    keywords: Mapping[str, object],
    *arguments: object,
    console: Console | None = None,
) -> Result:
    """Calls `function(console, keywords, *arguments)`. A policy's exception is the cause of its job's failure."""
    keywords = {**keywords, "program": PROGRAM, "device": keywords.get("device") or usual_device()}
    console = console or Console()
    with closing(console):
        try:
            return function(console, encode(keywords), *arguments)
        except JobFailedError as failure:
            raise failure from console.exception
