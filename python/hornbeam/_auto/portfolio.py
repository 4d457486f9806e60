"""The candidates for membership, with settings that suit the table's shape."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hornbeam._auto.tables import Input
from hornbeam._boosting.histogram import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from hornbeam._linear.logistic import LogisticRegression
from hornbeam._linear.ridge import Ridge
from hornbeam._networks.mlp import MLPClassifier, MLPRegressor
from hornbeam._svm.svc import SVC
from hornbeam._svm.svr import SVR
from hornbeam._trees.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor

SMALL_ROWS = 3000


class Shape(NamedTuple):
    rows: int
    columns: int
    outputs: int  # classes, or 1 for regression
    is_sparse: bool

    @classmethod
    def of(cls, X: Input, rows: int, outputs: int) -> "Shape":
        return cls(rows, X.shape[1], outputs, hasattr(X, "nnz"))

    def pick(self, classifier: type, regressor: type) -> type:
        return classifier if self.outputs > 1 else regressor


class Candidate(NamedTuple):
    name: str
    learner: type
    settings: dict[str, Any]
    parameter: str
    values: Sequence[float]  # of the parameter, from the most regularised model to the least
    min_gain: float = 0.003  # the fraction by which a value must lower the loss, to try the next
    is_numeric: bool = False  # whether it needs the encoder

    @property
    def resumes(self) -> bool:
        return "warm_start" in self.settings

    @property
    def is_out_of_bag(self) -> bool:
        return bool(self.settings.get("oob_score"))

    def build(self, value: float, seed: int) -> Any:
        model = self.learner(**self.settings, **{self.parameter: value})
        if hasattr(model, "random_state"):
            model.random_state = seed
        return model

    def cost_ratio(self, step: int) -> float:
        """About how many times as long a value takes as the one before it."""
        return max(1, self.values[step] / self.values[step - 1]) if not self.is_numeric else 3


def choose_candidates(
    shape: Shape, families: Sequence[str] | None, allows_out_of_bag: bool
) -> list[Candidate]:
    """In the order in which a time limit should let them start."""
    by_family = {
        "boosting": _boosters(shape),
        "forest": _forests(shape, allows_out_of_bag),
        "linear": _linear(shape),
        "network": _networks(shape),
        "kernel": _kernel_machines(shape, is_asked_for=families is not None),
    }
    if families is None:
        families = list(by_family)
    elif not families or not all(isinstance(n, str) and n in by_family for n in families):
        raise ValueError(f"families must list some of {list(by_family)}, not {families!r}.")
    return [found for name in by_family if name in families for found in by_family[name]]


def _boosters(shape: Shape) -> Iterator[Candidate]:
    learner = shape.pick(HistGradientBoostingClassifier, HistGradientBoostingRegressor)
    rounds = [round(24 * 1.5**step) for step in range(12)]
    small = shape.rows < SMALL_ROWS
    shared = {"early_stopping": False, "warm_start": True, "learning_rate": 0.05 if small else 0.1}
    yield Candidate("Boosting", learner, shared | {"max_features": 0.5}, "max_iter", rounds)


def _forests(shape: Shape, allows_out_of_bag: bool) -> Iterator[Candidate]:
    learner = shape.pick(ExtraTreesClassifier, ExtraTreesRegressor)
    settings = {"bootstrap": True, "oob_score": allows_out_of_bag, "max_features": 0.4}
    yield Candidate("Extra trees", learner, settings, "n_estimators", [100])


def _linear(shape: Shape) -> Iterator[Candidate]:
    if shape.outputs > 1:
        yield Candidate("Linear", LogisticRegression, {}, "C", [0.03, 0.3, 3, 30], is_numeric=True)
    else:
        yield Candidate("Linear", Ridge, {}, "alpha", [1000, 100, 10, 1], is_numeric=True)


def _networks(shape: Shape) -> Iterator[Candidate]:
    learner = shape.pick(MLPClassifier, MLPRegressor)
    yield Candidate("Network", learner, {}, "max_iter", [4, 12], is_numeric=True)


def _kernel_machines(shape: Shape, is_asked_for: bool) -> Iterator[Candidate]:
    if shape.rows < SMALL_ROWS or is_asked_for:
        learner, settings = (SVC, {"probability": True}) if shape.outputs > 1 else (SVR, {})
        yield Candidate("Kernel", learner, settings, "C", [1, 4, 16, 64], is_numeric=True)
