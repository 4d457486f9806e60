"""Breiman's random forests."""

from collections.abc import Callable
from typing import Any, ClassVar

from hornbeam._trees.cart import CATEGORY_CONSTRAINTS, warn_if_deprecated
from hornbeam._trees.docstrings import FOREST_CLASSIFIER, FOREST_REGRESSOR, documented_with
from hornbeam._trees.forest import ForestClassifier, ForestRegressor


@documented_with(FOREST_CLASSIFIER)
class RandomForestClassifier(ForestClassifier):
    """A random forest classifier with exact splits."""

    splitter = "best"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ForestClassifier._parameter_constraints,
        **CATEGORY_CONSTRAINTS,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Any, Any], float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        level_penalty: float = 1.0,
        max_features_per_tree: float | str | None = None,
        voting: str = "soft",
    ) -> None:
        self._keep_parameters(locals())


@documented_with(FOREST_REGRESSOR)
class RandomForestRegressor(ForestRegressor):
    """A random forest regressor with exact splits."""

    splitter = "best"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ForestRegressor._parameter_constraints,
        **CATEGORY_CONSTRAINTS,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Any, Any], float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        level_penalty: float = 1.0,
        max_features_per_tree: float | str | None = None,
        quantiles: bool = False,
    ) -> None:
        self._keep_parameters(locals())
        warn_if_deprecated(criterion)
