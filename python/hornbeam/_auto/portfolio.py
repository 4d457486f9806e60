"""The candidates for membership, with settings that suit the table's shape.

The settings were chosen on half of the tables of `bench/auto.py`.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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
LARGE_ROWS = 200_000
# These keep a member's time or memory near the others'.
MAX_FOREST_DRAWS = 100_000
MAX_NETWORK_COLUMNS = 20_000
MAX_NETWORK_BINS = 500  # of all columns together
MAX_NETWORK_PASSES = 1_200_000  # rows times epochs
MAX_KERNEL_CLASSES = 30


class Shape(NamedTuple):
    rows: int
    columns: int
    outputs: int  # classes, or 1 for regression

    @property
    def is_small(self) -> bool:
        return self.rows < SMALL_ROWS

    def pick(self, classifier: type, regressor: type) -> type:
        return classifier if self.outputs > 1 else regressor


class Candidate(NamedTuple):
    name: str
    learner: type
    settings: dict[str, Any]
    parameter: str
    values: Sequence[float]  # of the parameter, from the most regularised model to the least
    min_gain: float  # the fraction by which a value must lower the loss, to try the next
    is_numeric: bool = False  # whether it needs the encoder
    first_cost: float = 1  # the time of its first value, over those of the candidates before it
    counts_passes: bool = False  # whether its time is in proportion to the value
    trial_value: int | None = None  # a small value that is timed first, if one step is long
    extrapolates: bool = False  # whether it may leave y's range, once it is almost exact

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
        if step == 0:
            return self.first_cost
        return self.values[step] / self.values[step - 1] if self.counts_passes else 2


def choose_candidates(
    shape: Shape, families: Sequence[str] | None, allows_out_of_bag: bool
) -> list[Candidate]:
    """In the order in which a time limit should let them start."""
    by_family = {
        "boosting": _boosters(shape),
        "linear": _linear_models(shape),
        "network": _networks(shape),
        "forest": _forests(shape, allows_out_of_bag),
        "kernel": _kernel_machines(shape),
    }
    if families is None:
        families = list(by_family)
    elif not families or not all(isinstance(n, str) and n in by_family for n in families):
        raise ValueError(f"families must list some of {list(by_family)}, not {families!r}.")
    chosen = [found for name in by_family if name in families for found in by_family[name]]
    if not chosen:
        raise ValueError(
            f"No member of families={families!r} suits this table. Kernel machines take under "
            f"{SMALL_ROWS:,} rows and at most {MAX_KERNEL_CLASSES} classes, and networks at most "
            f"{MAX_NETWORK_COLUMNS:,} columns."
        )
    return chosen


def _boosters(shape: Shape) -> Iterator[Candidate]:
    learner = shape.pick(HistGradientBoostingClassifier, HistGradientBoostingRegressor)
    # With many classes a round is slow, and the hessians are too small for a strong penalty.
    has_one_output = shape.outputs <= 2
    min_gain, penalty = (0.003, 1.0) if has_one_output else (0.02, 0.05)
    rounds = [round(24 * 1.5**step) for step in range(12)]

    def booster(name: str, **settings: Any) -> Candidate:
        settings |= {"early_stopping": False, "warm_start": True}
        return Candidate(name, learner, settings, "max_iter", rounds, min_gain, counts_passes=True)

    if shape.is_small:
        leaf = min(20, max(1, shape.rows // 10))
        yield booster(
            "Boosting", learning_rate=0.05, min_samples_leaf=leaf, max_features=0.5, subsample=0.8
        )
    else:
        yield booster("Boosting", learning_rate=0.1, max_features=0.5)
        yield booster(
            "Deep boosting",
            learning_rate=0.07 if has_one_output else 0.1,
            max_leaf_nodes=min(100, shape.rows // 80) if shape.rows < LARGE_ROWS else 255,
            min_samples_leaf=5 if shape.rows < LARGE_ROWS else 20,
            max_features=0.35,
            subsample=0.8,
            l2_regularization=penalty,
        )
    if shape.is_small or (has_one_output and shape.rows < LARGE_ROWS):
        yield booster(
            "Shallow boosting",
            learning_rate=0.15,
            max_depth=4,
            min_samples_leaf=2,
            max_features=0.5,
            l2_regularization=penalty,
        )


def _linear_models(shape: Shape) -> Iterator[Candidate]:
    if shape.outputs > 1:
        yield Candidate("Linear", LogisticRegression, {}, "C", [0.03, 0.3, 3, 30], 0.001, True)
    else:
        alphas = [300, 30, 3, 0.3, 0.003]
        yield Candidate("Linear", Ridge, {}, "alpha", alphas, 0.001, True, extrapolates=True)


def _networks(shape: Shape) -> Iterator[Candidate]:
    if shape.columns > MAX_NETWORK_COLUMNS:
        return
    is_tiny = shape.rows < SMALL_ROWS // 2
    settings = {
        "hidden_layer_sizes": (128, 128),
        "activation": "mish",
        "n_bins": max(1, min(4 if is_tiny else 16, MAX_NETWORK_BINS // shape.columns)),
        "parametrization": "ntk",
        "learning_rate": "one_cycle",
        "learning_rate_init": 0.05 if is_tiny else 0.1,
        "weight_decay": 0.15 if is_tiny else 0.05,
        "batch_size": min(64 if is_tiny else 256, shape.rows),
        "beta_2": 0.95,
        "alpha": 0,
        # Its three digits are enough for a probability, but not for every regression.
        "dtype": "bfloat16" if shape.outputs > 1 else "float32",
    }
    epochs = [count for count in (3, 9, 27, 81) if count <= max(9, MAX_NETWORK_PASSES / shape.rows)]
    learner = shape.pick(MLPClassifier, MLPRegressor)
    yield Candidate(
        "Network",
        learner,
        settings,
        "max_iter",
        epochs,
        0.02,
        True,
        first_cost=5,
        counts_passes=True,
    )


def _forests(shape: Shape, allows_out_of_bag: bool) -> Iterator[Candidate]:
    settings = {
        "max_features": max(1, int(min(0.7 * shape.columns, 2.5 * shape.columns**0.5))),
        "min_samples_leaf": 1 if shape.outputs > 1 and shape.rows < LARGE_ROWS else 2,
        "bootstrap": True,
        # A tree sees more of the rows than in a plain bootstrap, and still leaves a fifth out.
        "max_samples": min(3 * shape.rows // 2, MAX_FOREST_DRAWS),
        "oob_score": allows_out_of_bag and shape.rows < LARGE_ROWS,
    }
    learner = shape.pick(ExtraTreesClassifier, ExtraTreesRegressor)
    trees = [400 if shape.is_small else 100]
    yield Candidate("Extra trees", learner, settings, "n_estimators", trees, 0, trial_value=4)


def _kernel_machines(shape: Shape) -> Iterator[Candidate]:
    if shape.is_small and shape.outputs <= MAX_KERNEL_CLASSES:
        settings = {"decision_function_shape": "ovo"} if shape.outputs > 1 else {"epsilon": 0.05}
        learner = shape.pick(SVC, SVR)
        yield Candidate("Kernel", learner, settings, "C", [0.5, 2, 8, 32, 128], 0.003, True)
