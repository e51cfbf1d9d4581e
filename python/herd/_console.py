"""What one call into Herd shows, and hears, while it works."""

from __future__ import annotations

import sys
from typing import Any


class Console:
    """The extension calls these methods, on the thread that called it."""

    def __init__(self) -> None:
        self.exception: BaseException | None = None
        """The last that a policy or a loader raised."""
        self._bar: Any = None

    def note(self, text: str) -> None:
        from tqdm import tqdm

        # Files and engines may hold control characters, which must not reach a terminal.
        printable = "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)
        tqdm.write(printable, file=sys.stderr)

    def progress(self, share: float, message: str) -> None:
        if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
            return
        if self._bar is None:
            from tqdm import tqdm

            layout = "{bar:24} {percentage:3.0f}%  {desc}, {remaining} left"
            self._bar = tqdm(total=1, desc=message, bar_format=layout, leave=False)
        self._bar.n = share
        self._bar.set_description_str(message)

    def check_interrupt(self) -> None:
        """This is asked again and again until the work has ended, and an exception interrupts it."""

    def may_end(self) -> bool:
        """Work with no end of its own asks this again and again, from when it has started."""
        return False

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
