"""Prints the licence notices of the crates in a build, from Cargo's JSON messages on standard input.

The argument is a folder that all the wanted crates are built under, such as the target's or the profile's.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

NOTICE_FILE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)
MANIFEST_TERMS = re.compile(r'^(?:authors|license|repository) = (?:\[.*?\]|".*?")', re.MULTILINE | re.DOTALL)


def crate_folders(built_under: str) -> list[Path]:
    """Leaves out Herd's own crates."""
    folders = {
        Path(message["manifest_path"]).parent
        for message in map(json.loads, sys.stdin)
        if message["reason"] == "compiler-artifact"
        and not message["package_id"].startswith("path+")
        and built_under in Path(message["filenames"][0]).parts
    }
    return sorted(folders)


def notices(crate: Path) -> list[str]:
    """A crate that comes with no such file is described by its manifest."""
    files = sorted(path for path in crate.iterdir() if path.is_file() and NOTICE_FILE.match(path.name))
    texts = [path.read_text(encoding="utf-8").strip() for path in files]
    return texts or ["\n".join(MANIFEST_TERMS.findall((crate / "Cargo.toml").read_text(encoding="utf-8")))]


def main() -> None:
    crates_by_notice: defaultdict[str, list[str]] = defaultdict(list)
    for crate in crate_folders(sys.argv[1]):
        for notice in notices(crate):
            crates_by_notice[notice].append(crate.name)
    for notice, crates in crates_by_notice.items():
        sys.stdout.buffer.write(f"\n\n==== {', '.join(crates)} ====\n\n{notice}\n".encode())


if __name__ == "__main__":
    main()
