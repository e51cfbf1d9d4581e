"""An exported site in Chromium: beside Transformers.js, and on a slow processor."""

import gzip
import shutil
import subprocess
from pathlib import Path

from ..herd import Herd
from ..machine import Limits
from . import onnx_llama
from .chromium import chromium, hosted

TRANSFORMERS_JS = "@huggingface/transformers@4.3.2"
THROTTLE = 4


def prepare(herd: Herd, folder: Path) -> None:
    llama = herd.checkpoint("chess-llama")
    for precision in ("f32", "int8"):
        herd("models", "export", llama, folder / f"llama-{precision}", "--web", "--precision", precision)
    herd("models", "export", herd.checkpoint("sighted-tiny"), folder / "default", "--web")
    onnx_llama.export(llama, folder / "peer")
    flags = ("--silent", "--ignore-scripts", "--omit=optional", "--no-audit")
    subprocess.run(["npm", "install", "--prefix", folder, *flags, TRANSFORMERS_JS], check=True)
    shutil.copy(Path(__file__).with_name("timings.js"), folder)
    (folder / "index.html").write_text("<!doctype html><title>Timings</title>")


def report(herd: Herd, _: Limits) -> None:
    folder = herd.folder / "sites"
    prepare(herd, folder)
    size = sum(
        len(gzip.compress(path.read_bytes())) for path in (folder / "default").rglob("*") if path.is_file()
    )
    with hosted(folder) as host, chromium() as browser:
        print(f"\nChromium {browser.version}: a move of chess-llama, on one thread")
        for precision in ("f32", "int8"):
            browser.open(host)
            own, *others = browser.call("besideTransformers", precision, herd.options.runs)
            print(f"  {own['name']:40} {precision:4} {own['time']:7.1f} ms")
            for other in others:
                print(
                    f"  {other['name']:40} {precision:4} {other['time']:7.1f} ms, {other['time'] / own['time']:.1f} times"
                    f" as long; probabilities within {other['gap']:.0e}",
                    flush=True,
                )

    print(f"sighted-tiny's site, of {size / 1e6:.2f} MB compressed, throttled {THROTTLE} times")
    for page, timing, name in (
        ("default/", "asPlayed", "as played"),
        ("", "onThePagesThread", "all throttled"),
    ):
        # A browser of its own has nothing cached or compiled.
        with hosted(folder) as host, chromium() as browser:
            browser.open(host)
            browser.throttle(THROTTLE)
            browser.open(f"{host}/{page}")
            times = browser.call(timing)
        pause = f"; the page paused for at most {times['pause']:.0f} ms" if "pause" in times else ""
        print(
            f"  {name:14} ready in {times['ready']:.0f} ms; 400 simulations in at most {times['search']:.0f} ms{pause}"
        )
