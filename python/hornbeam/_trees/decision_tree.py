"""Single CART trees."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, clone
from sklearn.utils import Bunch, Tags
from sklearn.utils.metadata_routing import UNUSED

from hornbeam import _core
from hornbeam._base.sampling import count_features
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin
from hornbeam._data.targets import Floats
from hornbeam._trees import predictions
from hornbeam._trees.cart import (
    CART_CONSTRAINTS,
    CATEGORY_CONSTRAINTS,
    CLASSIFIER_CONSTRAINTS,
    REGRESSOR_CONSTRAINTS,
    cart_settings,
    warn_if_deprecated,
)
from hornbeam._trees.docstrings import CART, documented_with
from hornbeam._trees.explanation import partial_dependence
from hornbeam._trees.pruning import cross_validate_alpha, pruning_path
from hornbeam._trees.single import SingleTree
from hornbeam._trees.targets import Training, read_training


class DecisionTree(MultiOutputMixin, SingleTree):
    max_features: float | str | None
    ccp_alpha: Any

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CART_CONSTRAINTS,
        **CATEGORY_CONSTRAINTS,
        "splitter": [StrOptions({"best", "random"})],
        "ccp_alpha": [Interval(Real, 0, None, closed="left"), StrOptions({"cv"})],
    }
    _state_names = SingleTree._state_names | {"max_features_", "ccp_alpha_"}

    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow a whole tree, and return how pruning would shrink it.

        `ccp_alphas` are the values at which a subtree goes, and `impurities` the leaves' total
        from each on.
        """
        return pruning_path(clone(self).set_params(ccp_alpha=0).fit(X, y, sample_weight)._forest)

    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> Training:
        # As in scikit-learn, a single tree takes a y of one column without a warning.
        is_column = isinstance(y, np.ndarray) and y.shape[1:] == (1,)
        return read_training(self, X, y.ravel() if is_column else y, sample_weight)

    def _settings(self, rows: int, columns: int) -> _core.TreeSettings:
        return cart_settings(self, rows, columns)

    def _finish(self, training: Training, grower: _core.Grower, seed: int) -> None:
        self._resolve_parameters()
        if self.ccp_alpha != "cv":
            return
        self.ccp_alpha_ = cross_validate_alpha(self, training, grower, self._forest, seed)
        if self.ccp_alpha_ > 0:
            self._forest = _core.Nodes(self._forest).pruned_by_complexity(self.ccp_alpha_)

    def _resolve_parameters(self) -> None:
        self.max_features_ = count_features(self.max_features, self.n_features_in_)


@documented_with(CART)
class DecisionTreeClassifier(ClassifierMixin, DecisionTree):
    """A decision tree classifier with exact splits."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **DecisionTree._parameter_constraints,
        **CLASSIFIER_CONSTRAINTS,
    }

    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        level_penalty: float = 1.0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """Return the heaviest class in each row's leaf; among equals, the first in `classes_`."""
        return predictions.predict(self, X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return the class probabilities in each row's leaf, in the order of `classes_`.

        With several outputs, this is a list with an array for each.
        """
        return predictions.predict_proba(self, X)

    predict_log_proba = predictions.predict_log_proba


@documented_with(CART)
class DecisionTreeRegressor(RegressorMixin, DecisionTree):
    """A decision tree regressor with exact splits."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **DecisionTree._parameter_constraints,
        **REGRESSOR_CONSTRAINTS,
    }

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        level_penalty: float = 1.0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())
        warn_if_deprecated(criterion)

    def predict(self, X: Any, check_input: bool = True) -> Floats:
        """Return the mean target in each row's leaf."""
        return predictions.predict_values(self, X)

    def _compute_partial_dependence_recursion(self, grid: Any, columns: Any) -> Floats:
        """scikit-learn's `partial_dependence` calls this."""
        return partial_dependence(self, grid, columns)
