"""What every estimator shares: an all-or-nothing fit, seeds, and a list of its fitted state.

`_persistence.state`, which lies above this layer, gives the class its pickling methods.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from hornbeam._base.concurrency import fit_lock, pin_readers, pinned
from hornbeam._base.parameters import are_valid

T = TypeVar("T")


class Estimator(BaseEstimator):
    n_jobs: int | None
    random_state: Any
    n_features_in_: int

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    # All that a fit may set. Whatever a subclass or a user adds is left alone.
    _state_names: ClassVar[frozenset[str]] = frozenset(
        {"n_features_in_", "feature_names_in_", "_column_keys", "_input_dtypes"}
    )
    # The attribute whose presence means that the estimator is fitted.
    _model_name: ClassVar[str]
    # Streams do, and so must keep their own predictions consistent.
    _learns_in_place: ClassVar[bool] = False
    # From scikit-learn 1.10, metadata routing then passes weights on without a request.
    _auto_request_sample_weight = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if hasattr(cls, "partial_fit") and not cls._learns_in_place:
            pin_readers(cls)

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return list(super()._get_param_names())

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn requires."""
        self.__dict__.update(arguments)
        del self.__dict__["self"]

    @contextmanager
    def _fitting(self, resume: bool = False) -> Iterator[Self]:
        """Yield a copy to fit, and take over its attributes only if all goes well.

        The copy is unfitted, unless it is to `resume`. It then shares the fitted state, which it
        must replace rather than change. Fits of one estimator take turns, so look at its fitted
        state, and at whether it has one, only inside the block.
        """
        if not are_valid(self) and not get_config()["skip_parameter_validation"]:
            self._validate_params()  # words the error
        with fit_lock(self):
            staged = object.__new__(type(self))
            stale = {"_derived"} if resume else self._state_names | {"_derived"}
            staged.__dict__.update(item for item in vars(self).items() if item[0] not in stale)
            yield staged
            staged.__dict__["_derived"] = {}  # so that predicting adds no attribute
            self.__dict__ = staged.__dict__

    def _copy(self) -> Self:
        """A copy that shares the fitted state, which no method changes in place."""
        return pinned(self, vars(self).copy())

    def _derive(self, name: str, build: Callable[[], T]) -> T:
        """Build something from the fitted state once. It is never saved."""
        attributes = self.__dict__
        derived: dict[str, T] = attributes.get("_derived", {})
        if name in derived:
            return derived[name]
        built = build()
        if self.__dict__ is attributes:  # or else it may come from another thread's later fit
            derived[name] = built
            attributes.setdefault("_derived", derived)
        return built

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**32, dtype="uint32"))

    def __sklearn_is_fitted__(self) -> bool:
        return self._model_name in vars(self)

    def _require_fitted(self) -> None:
        if self._model_name not in self.__dict__:
            check_is_fitted(self)  # raises, and is too slow to call for every row

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_state(self) -> None:
        """Raise ValueError unless the restored attributes agree with each other."""
