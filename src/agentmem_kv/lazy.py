"""A property that is worked out once."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")


class _Unlocked(cached_property[T]):
    """Python 3.11's has one lock for all instances, so one slow instance would hold up every other."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return instance.__dict__.setdefault(self.attrname, self.func(instance))


if TYPE_CHECKING:
    lazy = cached_property
else:
    lazy = _Unlocked
