"""Published weights, and the workers that serve them."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import herd
import pytest
from support import captures, command, load_scaled

FAMILIES = {"scaled": load_scaled}

# The one that survives plays nothing until the other has died, so the death is always in mid-match.
SERVER = """
import os, signal, sys, time
from pathlib import Path
import herd
from support import load_scaled

def load(path):
    policy = load_scaled(path)
    def play(batch):
        if sys.argv[1] == "victim" and batch.plies.max() > 10:
            Path("dead").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        while sys.argv[1] == "survivor" and not Path("dead").exists():
            time.sleep(0.01)
        return policy(batch)
    return play

herd.serve({"scaled": load}, batch_games=8)
"""


def publish(weight: float, step: int, **keywords: Any) -> herd.Result:
    return herd.publish(str(weight).encode(), name="conv", family="scaled", step=step, **keywords)


@contextmanager
def server(role: str) -> Iterator[subprocess.Popen[bytes]]:
    program = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n{SERVER}"
    with subprocess.Popen([sys.executable, "-c", program, role]) as process:
        try:
            yield process
        finally:
            process.kill()


def test_published_bytes_come_back_by_step_tag_and_hash(tmp_path: Path) -> None:
    weights = tmp_path / "weights.pt"
    weights.write_bytes(bytes(range(256)))
    first = herd.publish(weights, name="conv", family="scaled", step=100)
    publish(1, 200, tags=["good"])
    herd.tag("conv@100", "old")
    assert [(model.model, model.tags) for model in herd.models()] == [
        ("conv@100", ["old"]),
        ("conv@200", ["good", "latest"]),
    ]
    assert {herd.download(f"conv@{tag}") for tag in (100, "old", first.hash[:8])} == {weights.read_bytes()}

    with pytest.raises(herd.HerdError, match="already has that step"):
        publish(2, 200)
    with pytest.raises(herd.InvalidError, match="is of the family scaled"):
        herd.publish(weights, name="conv", family="other", step=300)
    with pytest.raises(herd.InvalidError, match="one of Herd's own"):
        herd.publish(weights, name="new", family="sighted", step=1)
    with pytest.raises(herd.HerdError, match="herd.download"):
        herd.score("conv", weights)


def test_a_job_goes_only_to_a_worker_that_serves_its_family_and_says_so() -> None:
    publish(1, 1)
    with pytest.raises(herd.HerdError, match="does not serve the family scaled"):
        herd.match("model:conv", "random", games=2)
    with herd.serving({"other": load_scaled}):
        job = herd.match("model:conv", "random", game="chess", games=20, detach=True).job
        while "does not serve the family scaled" not in herd.report(job).message:
            pass
        with herd.serving(FAMILIES):
            assert herd.wait(job).games == 20
            assert command("match", "model:conv@1", "random", "--games", 20)["games"] == 20
            assert herd.predict("model:conv", herd.Game()).move == herd.predict(captures, herd.Game()).move


def test_a_callable_meets_a_published_model_in_its_own_process() -> None:
    publish(-1, 1)
    assert herd.match(captures, "model:conv", games=40, seed=1, families=FAMILIES).score > 0.6


def test_weights_that_cannot_be_loaded_fail_the_job_with_the_traceback() -> None:
    herd.publish(b"no number", name="conv", family="scaled", step=1)
    with herd.serving(FAMILIES), pytest.raises(herd.JobFailedError, match=r"(?s)in load_scaled.*ValueError"):
        herd.match("model:conv", "random", games=2)


def test_the_count_is_exact_when_one_of_two_workers_is_killed_in_mid_match() -> None:
    publish(1, 1)
    terms: Any = {"games": 1000, "max_plies": 40, "seed": 1}
    undisturbed = herd.match("model:conv", "random", families=FAMILIES, **terms)
    with ExitStack() as stack:
        survivor, victim = (stack.enter_context(server(role)) for role in ("survivor", "victim"))
        while sum("scaled" in worker.families for worker in herd.workers()) < 2:
            assert survivor.poll() is None and victim.poll() is None
        report = herd.match("model:conv", "random", **terms)
        assert victim.wait() == -signal.SIGKILL
        assert report.games == report.games_finished == 1000
        assert report.table()["moves"] == undisturbed.table()["moves"]
        survivor.terminate()
        assert survivor.wait() == 0


def test_new_weights_are_playing_within_two_seconds() -> None:
    playing = {"1": threading.Event(), "2": threading.Event()}

    def load(path: Path) -> herd.Policy:
        def policy(batch: herd.Batch) -> Any:
            playing[path.read_text()].set()
            return captures(batch)

        return policy

    publish(1, 1)
    with herd.serving({"scaled": load}):
        job = herd.selfplay("model:conv", games=1_000_000, max_plies=20, detach=True).job
        assert playing["1"].wait(60)
        started = time.monotonic()
        publish(2, 2)
        assert playing["2"].wait(60)
        seconds = time.monotonic() - started
        herd.cancel(job)
    print(f"new weights were playing after {seconds:.2f} s")
    assert seconds < 2


def test_a_loop_promotes_a_better_checkpoint_and_refuses_a_worse() -> None:
    with herd.serving(FAMILIES):
        for step, weight, verdict, best in [
            (1, -1, "first", 1),
            (2, 1, "promoted", 2),
            (3, -1, "refused", 2),
        ]:
            with herd.rating("conv", anchors=["random"], games=4, gate={"sprt": [0, 200]}) as history:
                publish(weight, step)
            assert (history.rounds[-1].verdict, history.best) == (verdict, f"conv@{best}")


def test_ctrl_c_ends_the_wait_for_the_last_round() -> None:
    calls = count()

    def interrupting(batch: herd.Batch) -> Any:
        if next(calls) == 300:
            os.kill(os.getpid(), signal.SIGINT)
        return captures(batch)

    endless = herd.rating("conv", anchors=["random"], games=10_000_000)
    with pytest.raises(KeyboardInterrupt), herd.serving({"scaled": lambda _: interrupting}), endless:
        publish(1, 1)
