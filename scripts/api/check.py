"""Holds the built project to the listings in api/. `scripts/check-api` builds it, and runs this."""

import argparse
import importlib
import sys
import tomllib
from pathlib import Path
from typing import Any

import command_lines
import promises
import python_lines
from rust_lines import Workspace

ROOT = Path(__file__).parents[2]
HEADER = "# What programs may rely on, for good. `scripts/check-api --update` adds to it.\n"
MODULES = ["colfmt", "colfmt.ray"]


def published_crates() -> dict[str, Any]:
    """The manifests by crate. `colfmt` comes first, so what it exports is listed under it."""
    folders = sorted((ROOT / "crates").iterdir())
    manifests = {it.name: tomllib.loads((it / "Cargo.toml").read_text()) for it in folders}
    return {name: it for name, it in manifests.items() if it["package"].get("publish", True)}


def manifest_lines(crates: dict[str, Any]) -> set[str]:
    """Cargo features, and the major versions of the crates whose types are in signatures."""
    versions = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["dependencies"]
    lines = set()
    for name in ["arrow-array", "bytes", "datafusion", "futures-core"]:
        version = versions[name] if isinstance(versions[name], str) else versions[name]["version"]
        series = version.split(".")[: 2 if version.startswith("0.") else 1]
        lines.add(f"{name} version {'.'.join(series)}")
    for crate, manifest in crates.items():
        lines |= {f"{crate} feature {feature}" for feature in manifest.get("features", {})}
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documentation", type=Path, help="the folder of rustdoc's JSON")
    parser.add_argument("command", type=Path, help="the colfmt binary")
    parser.add_argument("--update", action="store_true", help="add what is new to the listings")
    options = parser.parse_args()

    folder = ROOT / "api"
    earlier = {n: promises.versions(folder / f"{n}.txt") for n in ["rust", "command", "python"]}
    widened = promises.successors((folder / "widened.txt").read_text())
    crates = published_crates()
    libraries = [name.replace("-", "_") for name, it in crates.items() if "bin" not in it]
    rust = Workspace([options.documentation / f"{name}.json" for name in libraries])
    found = {
        "rust": rust.lines | manifest_lines(crates),
        "command": command_lines.of(options.command, set().union(*earlier["command"])),
        "python": python_lines.of(map(importlib.import_module, MODULES)),
    }
    faults = sorted(rust.faults)
    for name, lines in found.items():
        faults += promises.broken(earlier[name], lines, widened)
    for name, lines in found.items():
        if options.update and not faults:
            (folder / f"{name}.txt").write_text(HEADER + "\n".join(sorted(lines)) + "\n")
        elif not options.update:
            new = sorted(lines - earlier[name][0])
            faults += [f"new, so run `scripts/check-api --update`: {line}" for line in new]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
