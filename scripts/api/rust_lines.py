"""The public items of crates, from rustdoc's JSON with hidden items, and their faults."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from rust_types import Speller, variant

# Where an item is defined, which is how one crate's JSON names an item of another.
Key: TypeAlias = tuple[str, ...]

STANDARD = ("std", "core", "alloc")
ALLOWED_DEPENDENCIES = re.compile(r"arrow_\w+|bytes|futures_core|datafusion\w*")
AUTO_TRAITS = ("Send", "Sync", "Unpin")
COMPILERS_TRAITS = ("StructuralPartialEq", "TrivialClone")
PRIVATE = "<private>"


class Crate:
    def __init__(self, file: Path) -> None:
        self.name, self.json = file.stem, json.loads(file.read_text())

    def item(self, number: int) -> Any:
        return self.json["index"][str(number)]

    def key(self, number: int) -> Key:
        return tuple(self.json["paths"].get(str(number), {}).get("path", [self.name, str(number)]))

    def exports(self, module: int, prefix: str) -> Iterator[tuple[str, int, str]]:
        """The path and id of each item in a module and below, with the docs of that export."""
        for item in map(self.item, self.item(module)["inner"]["module"]["items"]):
            kind, inner = variant(item["inner"])
            if is_hidden(item) and (item["name"] == "internal" or kind == "macro"):
                continue
            if kind == "use" and inner["is_glob"]:
                raise NotImplementedError(f"the glob in {prefix}")
            name, number = (
                (inner["name"], inner["id"]) if kind == "use" else (item["name"], item["id"])
            )
            yield f"{prefix}::{name}", number, item["docs"] or ""
            if kind == "module":
                yield from self.exports(number, f"{prefix}::{name}")


class Workspace:
    """Its `lines`, and its `faults`: what is public but should not be promised as it is."""

    def __init__(self, files: list[Path]) -> None:
        crates = {crate.name: crate for crate in map(Crate, files)}
        self.crates, self.lines, self.faults = crates, set[str](), set[str]()
        self.paths: dict[Key, str] = {}
        self.docs: dict[Key, str] = {}
        for crate in crates.values():
            exports = crate.exports(crate.json["root"], crate.name)
            for path, number, docs in sorted(exports, key=lambda it: it[0].count("::")):
                key = crate.key(number)
                first = self.paths.setdefault(key, path) if key[0] in crates else self.name(key)
                self.docs[key] = f"{self.docs.get(key, '')}\n{docs}"
                if first != path:
                    self.lines.add(f"{path} = {first}")
        for crate in crates.values():
            for item in crate.json["index"].values():
                if item["crate_id"] == 0 and "impl" in item["inner"]:
                    self.add_impl(crate, item)
                elif item["crate_id"] == 0 and (path := self.paths.get(crate.key(item["id"]), "")):
                    self.add_item(crate, path, item)
        for line in self.lines:
            if PRIVATE in line:
                self.faults.add(f"it has a type that is private, or a dependency's: {line}")

    def name(self, key: Key) -> str:
        if key[0] in STANDARD:
            # The module that defines it may change from one release of Rust to the next.
            return f"io::{key[-1]}" if key[1] == "io" else key[-1]
        if ALLOWED_DEPENDENCIES.fullmatch(key[0]):
            return "::".join([key[0], *key[1:][-1:]])
        return self.paths.get(key, f"{PRIVATE}{key[-1]}")

    def speller(self, crate: Crate) -> Speller:
        return Speller(lambda number: self.name(crate.key(number)))

    def add_item(self, crate: Crate, path: str, item: Any, suffix: str = "") -> None:
        spell, (kind, inner) = self.speller(crate), variant(item["inner"])
        members = []
        match kind:
            case "module":
                shape = "mod"
            case "function":
                shape = spell.function(inner)
            case "struct_field":
                shape = f"field {spell.type(inner)}"
            case "constant" | "assoc_const" | "static":
                shape = f"const {spell.type(inner['type'])}"
            case "type_alias":
                shape = f"type{spell.generics(inner['generics'])[0]} = {spell.type(inner['type'])}"
            case "variant":
                members = fields(inner["kind"])
                shape = f"variant of {len(members)} fields" if members else "variant"
            case "struct" | "enum" | "trait":
                shape = kind + "".join(spell.generics(inner["generics"]))
                shape += f": {spell.bounds(inner['bounds'])}" if inner.get("bounds") else ""
                members = self.members_of_type(crate, path, item)
            case _:
                raise NotImplementedError(f"the {kind} {path}")
        self.lines.add(f"{path} {shape}{suffix}")
        if is_hidden(item):
            self.faults.add(f"hidden, but not in `internal`: {path}")
        for member in [crate.item(number) for number in members if number is not None]:
            self.add_item(crate, f"{path}::{member['name']}", member)

    def members_of_type(self, crate: Crate, path: str, item: Any) -> list[Any]:
        kind, inner = variant(item["inner"])
        if not has_example(f"{self.docs[crate.key(item['id'])]}\n{item['docs'] or ''}"):
            self.faults.add(f"no example that runs: {path}")
        if kind == "trait":
            self.lines.add(path)
            if inner["is_dyn_compatible"]:
                self.lines.add(f"{path} is usable as dyn")
            for member in map(crate.item, inner["items"]):
                if not variant(member["inner"])[1].get("has_body"):
                    self.lines.add(f"{path} requires {member['name']}")
            return list(inner["items"])
        members = inner["variants"] if kind == "enum" else fields(inner["kind"])
        if None not in members and "non_exhaustive" not in item["attrs"]:
            self.faults.add(f"it could never grow; make it #[non_exhaustive]: {path}")
        return list(members)

    def add_impl(self, crate: Crate, item: Any) -> None:
        spell, impl = self.speller(crate), item["inner"]["impl"]
        named = map(crate.key, ids([impl["for"], impl["trait"]]))
        ours = [key for key in named if key[0] in self.crates]
        if not (ours and all(key in self.paths for key in ours) and is_promised(crate, impl)):
            return
        owner, members = self.paths[ours[0]], map(crate.item, impl["items"])
        subject, (parameters, clause) = spell.type(impl["for"]), spell.generics(impl["generics"])
        suffix = clause if subject == owner else f" for {subject}{clause}"
        if is_hidden(item):
            self.faults.add(f"hidden, but not in `internal`: an impl of {owner}")
        for member in members:
            if not impl["trait"]:
                self.add_item(crate, f"{owner}::{member['name']}", member, suffix)
            elif chosen := member["inner"].get("assoc_type"):
                suffix += f", {member['name']} = {spell.type(chosen['type'])}"
        if impl["trait"]:
            self.lines.add(f"{owner} impl{parameters} {spell.path(impl['trait'])}{suffix}")


def is_promised(crate: Crate, impl: Any) -> bool:
    if impl["blanket_impl"] or impl["is_negative"]:
        return False
    trait = impl["trait"] and crate.key(impl["trait"]["id"])[-1]
    return trait in AUTO_TRAITS if impl["is_synthetic"] else trait not in COMPILERS_TRAITS


def fields(kind: Any) -> list[int | None]:
    """The ids of a struct's or a variant's fields, with `None` for any that are private."""
    _, inner = variant(kind)
    if isinstance(inner, dict):
        return [*inner["fields"], *[None] * inner["has_stripped_fields"]]
    return inner or []


def ids(value: Any) -> Iterator[int]:
    """Those of all types and traits that are named within `value`."""
    if isinstance(value, dict) and "id" in value:
        yield value["id"]
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from ids(inner)


def is_hidden(item: Any) -> bool:
    return "doc(hidden)" in str(item["attrs"])


def has_example(docs: str) -> bool:
    opening_fences = re.findall(r"^\s*```(.*)", docs, re.MULTILINE)[::2]
    return any(language in ("", "rust") for language in opening_fences)
