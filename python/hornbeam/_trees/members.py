"""An ensemble's members, as users reach them."""

from collections.abc import Iterable
from typing import Any, NoReturn, TypeVar

Class = TypeVar("Class", bound=type)


class Members(list[Any]):
    """Edits in place could not reach the ensemble, so they are refused."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("estimators_ cannot be edited in place. Assign a new list to a forest's.")

    append = extend = insert = pop = remove = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __imul__ = _refuse

    def __iadd__(self, others: Iterable[Any]) -> "Members":  # type: ignore[misc]
        return Members([*self, *others])

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def sequence_of_members(cls: Class) -> Class:
    """Make an ensemble class a sequence of its `estimators_`."""
    methods = {
        "__len__": lambda self: len(self.estimators_),
        "__bool__": lambda self: True,
        "__getitem__": lambda self, index: self.estimators_[index],
        "__iter__": lambda self: iter(self.estimators_),
    }
    for name, method in methods.items():
        setattr(cls, name, method)
    return cls
