"""Runs of a function over a table, and the name under which each keeps its results."""

import functools
import hashlib
import re
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from . import _native
from ._arguments import at_least
from ._arrow import as_stream
from ._index import Progress, reporting

_PLAIN = (type(None), int, float, complex, str, bytes, range, Enum, PurePath, Decimal)
_TIMES = (date, time, timedelta)
_MAX_DEPTH = 100
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
# A function may change its own variables, such as a count of calls. This leads from its
# fingerprint after a failed run to the one before.
_BEFORE_FAILURE: dict[str, str] = {}


@contextmanager
def backfill(
    function: Callable[..., object] | None,
    batch_size: int | None,
    resume: bool | str,
    progress: Progress,
) -> Iterator[_native.BackfillOptions]:
    """The options of one run. Expressions, which have no `function`, keep nothing."""
    at_least(1, batch_size=batch_size)
    name = None
    if isinstance(resume, str):
        name = resume
    elif function is not None:
        name = fingerprint(function)
        name = _BEFORE_FAILURE.get(name, name)
    how = "unchecked" if isinstance(resume, str) else "checked" if resume else "restart"
    try:
        with reporting(progress) as report:
            yield _native.BackfillOptions(batch_size, name, how, report)
    except BaseException as error:
        if function is not None and name is not None and not isinstance(resume, str):
            _BEFORE_FAILURE[fingerprint(function)] = name
            error.add_note(
                "The same function goes on from the rows that this run has finished. Pass "
                f"resume={name!r} to use them with a changed one, or resume=False to restart."
            )
        raise


def one_column(name: str, values: Any, dataset: Callable[[], Any]) -> _native.BatchStream:
    """What a function gave for the column `name`: its values, or a table or dict of them."""
    is_table = isinstance(values, Mapping | _native.Batch) or hasattr(values, "columns")
    return as_stream(values if is_table else {name: values}, dataset)


def fingerprint(function: Callable[..., object]) -> str:
    """A hash of the code and of the plain values that it refers to, the same in every process."""
    digest = hashlib.sha256()
    for part in _Describer().function(function):
        digest.update(part.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()[:16]


class _Describer:
    """Follows the user's own functions and classes. Of other objects, mostly just the type."""

    def __init__(self) -> None:
        # Holding the objects keeps their ids from being used again.
        self._seen: dict[int, object] = {}

    def function(self, function: object) -> Iterator[str]:
        """Also the attributes of a callable object, or of a method's, whoever wrote its class."""
        owner = function.__self__ if isinstance(function, MethodType) else function
        yield from self.value(function)
        yield from self.value(_attributes(owner))

    def value(self, value: Any, depth: int = 0) -> Iterator[str]:
        if isinstance(value, _PLAIN + _TIMES):
            yield repr(value)
        elif id(value) not in self._seen or isinstance(value, tuple | frozenset):
            self._seen[id(value)] = value
            yield type(value).__qualname__
            for part in [*self._parts(value), *_own_parts(value)] if depth < _MAX_DEPTH else ():
                yield from self.value(part, depth + 1)
            yield "end"

    def _parts(self, value: Any) -> list[Any]:
        match value:
            case list() | tuple() | deque():
                return list(value)
            case dict():
                return list(value.items())
            case set() | frozenset():
                return sorted("\0".join(_Describer().value(item)) for item in value)
            case re.Pattern():
                return [value.pattern, value.flags]
            case functools.partial():
                return [value.func, value.args, value.keywords]
            case MethodType():
                return [value.__func__, value.__self__]
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget]
            case functools.cached_property():
                return [value.func]
            case CodeType():
                return [value.co_code, value.co_consts, value.co_names]
            case FunctionType():
                return _function_parts(value)
            case ModuleType():
                return [value.__name__]
            case type():
                return _class_parts(value)
        if type(value).__module__ == "numpy" and hasattr(value, "tobytes"):
            is_plain = not value.dtype.hasobject
            return [
                value.shape,
                hashlib.sha256(value.tobytes()).digest() if is_plain else value.tolist(),
            ]
        if (weights := _weights(value)) is not None:
            return [weights]
        if is_dataclass(value):
            return [type(value), *(getattr(value, it.name, None) for it in fields(value))]
        # A built-in function has a name, and one that a library has decorated wraps the user's.
        return (
            [getattr(value, "__name__", None), getattr(value, "__wrapped__", None)]
            if callable(value) and not _is_own(type(value))
            else []
        )


def _weights(value: Any) -> bytes | None:
    """A hash of a PyTorch model's state, or of that of a pipeline's `model`."""
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    candidates = (value, getattr(value, "__dict__", {}).get("model"))
    model = next((it for it in candidates if isinstance(it, torch.nn.Module)), None)
    tensors = [value] if isinstance(value, torch.Tensor) else []
    if model is not None:
        tensors = [it for it in model.state_dict().values() if isinstance(it, torch.Tensor)]
    digest = hashlib.sha256()
    for tensor in tensors:
        if tensor.layout == torch.strided and not tensor.is_meta and not tensor.is_quantized:
            digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return digest.digest() if tensors else None


def _own_parts(value: object) -> list[Any]:
    """The class and the attributes of an object of the user's, whatever that class extends."""
    kind = type(value)
    is_own = _is_own(kind) or kind.__name__ in ("Namespace", "SimpleNamespace")
    return [kind, _attributes(value)] if is_own and not isinstance(value, type) else []


def _attributes(value: object) -> list[Any]:
    slots = {
        name: getattr(value, name, None)
        for kind in type(value).__mro__
        if "__slots__" in vars(kind)
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType)
    }
    return [getattr(value, "__dict__", None), slots]


def _function_parts(function: FunctionType) -> list[Any]:
    code = function.__code__
    if code.co_filename.startswith((*_LIBRARIES, "<frozen")):
        return [function.__module__, function.__qualname__, getattr(function, "__wrapped__", None)]
    names = list(dict.fromkeys(_names(code)))
    used = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        try:
            used.append(cell.cell_contents)
        except ValueError:  # The variable has no value yet.
            continue
    modules = [vars(it) for it in used if isinstance(it, ModuleType) and _is_own_module(it)]
    used += [module.get(name) for module in modules for name in names]
    return [code, function.__defaults__, function.__kwdefaults__, *used]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _class_parts(kind: type) -> list[Any]:
    if not _is_own(kind):
        return [kind.__module__, kind.__qualname__]
    members = vars(kind).items()
    return [
        kind.__bases__,
        *(it for it in members if not it[0].startswith("__") or callable(it[1])),
    ]


def _is_own(kind: type) -> bool:
    return kind.__module__ == "__main__" or _is_own_module(sys.modules.get(kind.__module__))


def _is_own_module(module: ModuleType | None) -> bool:
    file = getattr(module, "__file__", None)
    return isinstance(file, str) and not file.startswith(_LIBRARIES)
