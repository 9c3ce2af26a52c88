"""Types and signatures in rustdoc's JSON, spelt much as in Rust but without parameters' names."""

from collections.abc import Callable, Iterable
from typing import Any


def variant(value: Any) -> tuple[str, Any]:
    """The tag and the content of one of the format's enumerations."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


class Speller:
    """`name_of` gives the name of the type or trait that has an id."""

    def __init__(self, name_of: Callable[[int], str]) -> None:
        self.name_of = name_of

    def type(self, value: Any) -> str:
        match variant(value):
            case "primitive" | "generic" | "lifetime", str(name):
                return name
            case "type", inner:
                return self.type(inner)
            case "const", constant:
                return str(constant["expr"])
            case "resolved_path", path:
                return self.path(path)
            case "tuple", members:
                return f"({self.types(members)})"
            case "slice", item:
                return f"[{self.type(item)}]"
            case "array", array:
                return f"[{self.type(array['type'])}; {array['len']}]"
            case "borrowed_ref", to:
                lifetime = f"{to['lifetime']} " if to["lifetime"] else ""
                return f"&{lifetime}{'mut ' * to['is_mutable']}{self.type(to['type'])}"
            case "impl_trait", bounds:
                return f"impl {self.bounds(bounds)}"
            case "dyn_trait", dyn:
                return "dyn " + " + ".join(self.path(bound["trait"]) for bound in dyn["traits"])
            case "qualified_path", path:
                return f"{self.type(path['self_type'])}::{path['name']}"
        raise NotImplementedError(f"the type {value}")

    def types(self, values: Iterable[Any]) -> str:
        return ", ".join(map(self.type, values))

    def path(self, path: Any) -> str:
        name = self.name_of(path["id"])
        match path["args"] and variant(path["args"]):
            case "parenthesized", call:
                return f"{name}({self.types(call['inputs'])}){self.output(call['output'])}"
            case "angle_bracketed", given:
                parts = [*map(self.type, given["args"]), *map(self.binding, given["constraints"])]
                return name + angled(parts)
        return name

    def binding(self, constraint: Any) -> str:
        kind, value = variant(constraint["binding"])
        rest = f" = {self.type(value)}" if kind == "equality" else f": {self.bounds(value)}"
        return f"{constraint['name']}{rest}"

    def bounds(self, bounds: Iterable[Any]) -> str:
        def spelt(kind: str, bound: Any) -> str:
            if kind == "trait_bound":
                return ("?" if bound["modifier"] == "maybe" else "") + self.path(bound["trait"])
            if kind == "use":
                return f"use<{', '.join(variant(captured)[1] for captured in bound)}>"
            return str(bound)

        return " + ".join(sorted(spelt(*variant(bound)) for bound in bounds))

    def output(self, value: Any) -> str:
        return f" -> {self.type(value)}" if value else ""

    def generics(self, generics: Any) -> tuple[str, str]:
        """The parameters in angle brackets, and the `where` clause that has all their bounds."""
        names, bounded = [], []
        for parameter in generics["params"]:
            name, (kind, details) = parameter["name"], variant(parameter["kind"])
            if kind != "type":
                names.append(name)
            elif not details["is_synthetic"]:
                default = details["default"]
                names.append(f"{name} = {self.type(default)}" if default else name)
                bounded.append((name, details["bounds"]))
        for kind, predicate in map(variant, generics["where_predicates"]):
            if kind == "bound_predicate":
                bounded.append((self.type(predicate["type"]), predicate["bounds"]))
        clause = ", ".join(f"{name}: {self.bounds(bounds)}" for name, bounds in bounded if bounds)
        return angled(names), clause and f" where {clause}"

    def function(self, function: Any) -> str:
        words = [word for word in ["const", "async", "unsafe"] if function["header"][f"is_{word}"]]
        parameters, clause = self.generics(function["generics"])
        inputs = ", ".join(
            self.type(kind).replace("Self", "self") if name == "self" else self.type(kind)
            for name, kind in function["sig"]["inputs"]
        )
        output = self.output(function["sig"]["output"])
        return f"{' '.join([*words, 'fn'])}{parameters}({inputs}){output}{clause}"


def angled(parts: list[str]) -> str:
    return f"<{', '.join(parts)}>" if parts else ""
