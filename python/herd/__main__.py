"""The `herd` command."""

import os
import sys

from ._native import PROGRAM, usual_device


def main() -> None:
    os.execve(PROGRAM, [str(PROGRAM), *sys.argv[1:]], {**os.environ, "HERD_DEVICE": usual_device()})


if __name__ == "__main__":
    main()
