"""These tests run on the installed wheel: see scripts/with-wheel.sh."""

import os
import signal
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A home of its own, on a machine that has nothing but the wheel: no Redis, and no engines."""
    for variable in [name for name in os.environ if name.startswith("HERD_")]:
        monkeypatch.delenv(variable)
    engines = tmp_path / "engines.toml"
    engines.write_text(
        "".join(f"{name}.enabled = false\n" for name in ("pikafish", "fairy-stockfish", "stockfish"))
    )
    monkeypatch.setenv("HERD_ENGINES", str(engines))
    monkeypatch.setenv("HERD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HERD_THREADS", "2")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def obeys_ctrl_c() -> None:
    """A shell starts a background command with SIGINT ignored, and Python then leaves it so."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
