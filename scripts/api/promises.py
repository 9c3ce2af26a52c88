"""What may change from one listing to the next.

Each line is a fact that a program may rely on, and starts with the name of what it is about. So
lines may be added, and never removed. The opposite holds for `NAME requires X`, which is something
that a program must supply: such a line may go, and may come only together with a new NAME.
"""

import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

REQUIRES = " requires "


def lines_of(text: str) -> set[str]:
    return {line for line in text.splitlines() if line and not line.startswith("#")}


def versions(listing: Path) -> list[set[str]]:
    """The listing as it is, and as it was in each commit. Outside a clone, only the former."""

    def git(*arguments: str) -> str:
        run = subprocess.run(["git", *arguments], cwd=listing.parent, capture_output=True)
        return run.stdout.decode()

    commits = git("rev-list", "--full-history", "HEAD", "--", listing.name).split()
    texts = [git("show", f"{commit}:./{listing.name}") for commit in commits]
    return [lines_of(text) for text in [listing.read_text(), *texts]]


def successors(text: str) -> dict[str, str]:
    """The pairs `OLD => NEW` of signatures that were widened. Both must be about the same name."""
    pairs = [line.partition(" => ") for line in lines_of(text)]
    return {old: new for old, _, new in pairs if old.split()[:1] == new.split()[:1]}


def broken(earlier: Iterable[set[str]], now: set[str], widened: Mapping[str, str]) -> list[str]:
    """The promises of any earlier listing that `now` does not keep."""

    def is_kept(line: str) -> bool:
        return REQUIRES in line or line in now or widened.get(line) in now

    found = set()
    for listing in earlier:
        found |= {f"gone or changed: {line}" for line in listing if not is_kept(line)}
        for line in now - listing:
            name, requires, _ = line.partition(REQUIRES)
            if requires and name in listing:
                found.add(f"newly required: {line}")
    return sorted(found)
