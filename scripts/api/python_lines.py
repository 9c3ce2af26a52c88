"""The names and arguments of Python modules, from their `__all__`."""

import builtins
import inspect
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator
from inspect import Parameter
from types import ModuleType
from typing import Any

PROTOCOLS = ["len", "iter", "next", "enter", "exit", "reduce"]
PROTOCOLS += ["arrow_c_array", "arrow_c_schema", "arrow_c_stream"]


def of(modules: Iterable[ModuleType]) -> set[str]:
    named = [(f"{m.__name__}.{name}", getattr(m, name)) for m in modules for name in m.__all__]
    return {line for name, value in named for line in described(name, value)}


def described(name: str, value: Any) -> Iterator[str]:
    if inspect.isclass(value):
        yield f"{name} class"
        yield from of_class(name, value)
    elif inspect.isroutine(value):
        yield f"{name}()"
        yield from of_function(f"{name}()", value)
    else:
        yield name


def of_class(name: str, kind: type) -> Iterator[str]:
    """Its constructor is private, and what the standard library's bases give it is theirs."""
    package = name.partition(".")[0]
    for base in kind.__mro__[:-1]:
        if base.__module__.partition(".")[0] != package:
            if not base.__name__.startswith("_"):
                yield f"{name} is a {base.__name__}"
            continue
        for member in vars(base):
            if not member.startswith("_"):
                yield from described(f"{name}.{member}", getattr(kind, member))
            elif member.startswith("__") and member.strip("_") in PROTOCOLS:
                yield f"{name}.{member}"


def of_function(name: str, function: Any) -> Iterator[str]:
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for number, parameter in enumerate(parameters, start=1):
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            yield f"{name} takes any {parameter.kind.description} arguments"
            continue
        if parameter.kind != Parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} as argument {number}"
        if parameter.kind != Parameter.POSITIONAL_ONLY:
            yield f"{name} takes {parameter.name} by name"
        if parameter.default is Parameter.empty:
            yield f"{name} requires {parameter.name}"
        else:
            yield f"{name} takes {parameter.name}, by default {parameter.default!r}"
        for choice in choices(evaluated(parameter.annotation, function)):
            yield f"{name} takes {parameter.name}={choice!r}"


def evaluated(annotation: Any, function: Any) -> Any:
    """Unlike `typing.get_type_hints`, it does without the names that only type checkers import."""
    if not isinstance(annotation, str):
        return annotation
    return eval(annotation, {}, defaultdict(lambda: object, vars(builtins) | function.__globals__))


def choices(annotation: Any) -> list[object]:
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for part in typing.get_args(annotation) for choice in choices(part)]
