"""The values that the networks' parameters may take."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._base.sklearn_private import Interval, Options, StrOptions
from hornbeam._persistence.state import NETWORKS

Constraints = dict[str, list[Any]]

COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
FRACTION = Interval(Real, 0, 1, closed="left")

SHARED: Constraints = {
    **{name: [COUNT] for name in ("max_iter", "max_fun")},
    **{name: [POSITIVE] for name in ("learning_rate_init", "epsilon")},
    **{name: [NOT_NEGATIVE] for name in ("alpha", "l1", "weight_decay", "power_t", "tol")},
    **{name: [FRACTION] for name in ("dropout", "beta_1", "beta_2", "validation_fraction")},
    **{name: ["boolean"] for name in ("shuffle", "nesterovs_momentum", "warm_start")},
    "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
    "batch_size": [StrOptions({"auto"}), COUNT],
    "learning_rate": [StrOptions({"constant", "invscaling", "adaptive", "cosine", "one_cycle"})],
    "target_loss": [NOT_NEGATIVE, None],
    "momentum": [Interval(Real, 0, 1, closed="both")],
    "n_iter_no_change": [COUNT, Options(Real, {np.inf})],
    "early_stopping": ["boolean", StrOptions({"loss"})],
    "standardize": [StrOptions({"auto"}), "boolean"],
    "dtype": [StrOptions({*NETWORKS, "bfloat16"})],
}

# Only some networks have these.
HIDDEN: Constraints = {"hidden_layer_sizes": ["array-like", COUNT]}
ACTIVATION: Constraints = {"activation": [StrOptions(set(_core.Activation.__members__))]}
TABULAR: Constraints = {
    "n_bins": [Interval(Integral, 1, 256, closed="both"), None],
    "parametrization": [StrOptions({"standard", "ntk"})],
}
REGRESSION_LOSS: Constraints = {"loss": [StrOptions({"squared_error", "poisson"})]}


def whole_sizes(sizes: Any, name: str) -> list[int]:
    found: list[int] = np.ravel(sizes).tolist()
    if not all(isinstance(size, int) and 0 < size <= _core.max_columns for size in found):
        raise ValueError(
            f"{name} must be > 0, whole and at most {_core.max_columns:,}, got {found}."
        )
    return found
