"""An ensemble's members, as users reach them."""

from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from sklearn.base import MetaEstimatorMixin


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


class HasMembers(MetaEstimatorMixin):
    """Makes an ensemble a sequence of its `estimators_`."""

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        yield from self.estimators_
