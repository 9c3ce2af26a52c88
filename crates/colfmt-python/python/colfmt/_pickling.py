"""Pickles. A plain one may be stored or logged, so only those for workers hold any key."""

from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

from . import _native

Recipe: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function, and the arguments from which it makes the object again."""

_Native = TypeVar("_Native", _native.Dataset, _native.Scan, _native.Table)


class Handle(Generic[_Native]):
    """A dataset, a scan or a table, which is opened again where its pickle is loaded."""

    __slots__ = ("_native",)

    def __init__(self, native: _Native) -> None:
        self._native: _Native = native
        if native.has_secrets():
            # The import takes milliseconds, which a program that reads local files need not spend.
            from multiprocessing.reduction import ForkingPickler

            ForkingPickler.register(type(self), _with_secrets)

    def __repr__(self) -> str:
        return repr(self._native)

    def _reduce(self, with_secrets: bool) -> Recipe:
        raise NotImplementedError

    def _kms(self, with_secrets: bool) -> Any:
        """A key service may hold master keys, or the credentials for them."""
        return self._native.kms() if with_secrets else None

    def __reduce__(self) -> Recipe:
        return self._reduce(with_secrets=False)

    def __copy__(self) -> Any:
        return follow(_with_secrets(self))

    def __deepcopy__(self, memo: object) -> Any:
        return self.__copy__()


def _with_secrets(value: Handle[Any]) -> Recipe:
    return value._reduce(with_secrets=True)


def follow(recipe: Recipe) -> Any:
    make, arguments = recipe
    return make(*arguments)
