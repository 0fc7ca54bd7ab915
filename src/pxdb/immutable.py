"""Immutable dataclasses that are cheap to declare and to make.

`dataclass(frozen=True)` compiles six methods for each class, which would be a fifth of start-up, and its instances are
slow to make. Here a class becomes a dataclass only when it is first used, and only `__init__` is compiled. The other
methods are shared, and the type checker forbids changes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from operator import attrgetter
from threading import RLock
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

_GENERATED = ("__init__", "__dataclass_fields__", "__dataclass_params__", "__match_args__")
_COMPLETING = RLock()


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(*, eq: bool = True) -> Callable[[type[T]], type[T]]:
    """With `eq`, instances compare and hash by their fields."""

    def declare(cls: Any) -> Any:
        for name in (*_GENERATED, "__eq__", "__hash__") if eq else _GENERATED:
            setattr(cls, name, _Deferred(cls, name, eq))
        if cls.__repr__ is object.__repr__:
            cls.__repr__ = _repr
        return cls

    return declare


class _Deferred:
    """Stands for an attribute of a class that is not yet complete."""

    def __init__(self, cls: type, name: str, eq: bool) -> None:
        self._cls, self._name, self._eq = cls, name, eq

    def __get__(self, instance: object, owner: type) -> Any:
        with _COMPLETING:
            if vars(self._cls)[self._name] is self:
                _complete(self._cls, self._eq)
        found = vars(self._cls)[self._name]
        return found.__get__(instance, owner) if callable(found) else found


def _complete(cls: Any, eq: bool) -> None:
    """`dataclass` works on a twin, so that another thread never sees the class half done."""
    declared = vars(cls).get("__annotations__", {})
    body = {name: value for name, value in vars(cls).items() if name in declared and name not in _GENERATED}
    # With no docstring, `dataclass` would work one out from the signature.
    body |= {"__annotations__": declared, "__module__": cls.__module__, "__doc__": cls.__name__}
    twin: Any = type(cls.__name__, tuple(filter(is_dataclass, cls.__bases__)), body)
    dataclass(twin, eq=False, repr=False)
    for name in _GENERATED:
        setattr(cls, name, vars(twin)[name])
    if eq:
        _compare_by_fields(cls)


def _compare_by_fields(cls: Any) -> None:
    names = [each.name for each in fields(cls)]
    values: Callable[[Any], object]
    values = attrgetter(*names) if len(names) > 1 else lambda self: tuple([getattr(self, name) for name in names])
    cls.__eq__ = lambda self, other: values(self) == values(other) if type(self) is type(other) else NotImplemented
    cls.__hash__ = lambda self: hash(values(self))


def _repr(self: Any) -> str:
    shown = ", ".join(f"{each.name}={getattr(self, each.name)!r}" for each in fields(self))
    return f"{type(self).__qualname__}({shown})"
