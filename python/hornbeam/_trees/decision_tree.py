"""Single CART trees."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._targets import Floats
from hornbeam._trees.base import TreeClassifier, TreeModel, TreeRegressor
from hornbeam._trees.docstrings import documented
from hornbeam._trees.structure import TreeStructure

SPLITTER = {"splitter": [StrOptions({"best", "random"})]}


class DecisionTree(TreeModel):
    _state_names = TreeModel._state_names | {"max_features_"}

    # `check_input` is accepted as in scikit-learn, and has no effect. It is not metadata.
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. X may hold NaN for missing values; rows of weight 0 are ignored."""
        if vars(self).get("_derived", {}).get("is_member"):
            raise ValueError(
                "Refitting a forest's tree would not change the forest. Fit a clone of it, and "
                "assign a new list to estimators_."
            )
        with self._fitting() as draft:
            training = draft._read_training(X, y, sample_weight)
            draft.max_features_ = draft._count_features()
            sampler = _core.Sampler(len(training.y), training.weights, draws=0)
            draft._forest = draft._grow(training, sampler, np.array([self._seed()], np.uint32))
        return self

    def apply(self, X: Any, check_input: bool = True) -> NDArray[np.int64]:
        """Return the index in `tree_` of the leaf that each row reaches."""
        return self._find_leaves(X)[:, 0]

    @property
    def tree_(self) -> TreeStructure:
        """The nodes as arrays, built on first use."""
        check_is_fitted(self)
        return self._derive("tree", lambda: TreeStructure(self._forest))

    def get_depth(self) -> int:
        """Return the most splits on any path from the root to a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves


@documented
class DecisionTreeClassifier(DecisionTree, TreeClassifier):
    """A decision tree classifier with exact splits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels.
    tree_ : TreeStructure
        The nodes as scikit-learn's parallel arrays.
    max_features_ : int
        The resolved `max_features`.
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TreeClassifier._parameter_constraints,
        **SPLITTER,
    }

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
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """Return the heaviest class in each row's leaf; among equals, the first in `classes_`."""
        return super().predict(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Floats:
        """Return the class shares in each row's leaf, in the order of `classes_`."""
        return super().predict_proba(X)


@documented
class DecisionTreeRegressor(DecisionTree, TreeRegressor):
    """A decision tree regressor with exact splits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    tree_ : TreeStructure
        The nodes as scikit-learn's parallel arrays.
    max_features_ : int
        The resolved `max_features`.
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TreeRegressor._parameter_constraints,
        **SPLITTER,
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
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: Any, check_input: bool = True) -> Floats:
        """Return the mean target in each row's leaf."""
        return super().predict(X)
