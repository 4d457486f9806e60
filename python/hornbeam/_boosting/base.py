"""What both families of gradient boosting share: a sum of regression trees, and a link."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._boosting.for_tools import exact_members_for
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin
from hornbeam._data.targets import Floats
from hornbeam._trees.base import TreeModel, describe_columns
from hornbeam._trees.decision_tree import DecisionTreeRegressor
from hornbeam._trees.ensemble import TreeEnsemble
from hornbeam._trees.explanation import read_grid
from hornbeam._trees.for_tools import asking_tool
from hornbeam._trees.link import Link
from hornbeam._trees.targets import squeezed

# By the core's name for a loss. The others have the identity.
LINK_OF_LOSS = {
    "poisson": Link("exp"),
    "gamma": Link("exp"),
    "binomial": Link("logistic"),
    "exponential": Link("logistic", 2),
    "multinomial": Link("softmax"),
}
IDENTITY = Link()

# Under a link, no round moves a score by more than this. Where a leaf's hessians are tiny, as
# with a rare class, a Newton step would otherwise overshoot and the next ones explode.
MAX_SCORE_STEP = 5


class BoostedModel(TreeModel):
    """A subclass's `fit` stores `_forest`, by round and then by output, and the following."""

    _base_scores: Floats  # by output
    _loss_name: str  # of a `_core.Loss`
    _gain_roots: Floats  # by column, the root of its splits' total gain, which cannot overflow
    _random_seed: int

    _state_names = TreeModel._state_names | {
        "_base_scores",
        "_loss_name",
        "_gain_roots",
        "_random_seed",
    }

    @property
    def n_trees_per_iteration_(self) -> int:
        """The number of classes if there are more than two, and otherwise 1."""
        self._require_fitted()
        return len(self._base_scores)

    @property
    def estimators_(self) -> NDArray[np.object_]:
        """The trees, by round and class, built on first use."""
        self._require_fitted()
        members = self._derive("members", self._list_members)
        tool = asking_tool()
        is_exact = "_tree_weights" in vars(self)
        return exact_members_for(tool, self, members) if tool and is_exact else members

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's fraction of the gain of all splits."""
        self._require_fitted()
        gains = (self._gain_roots / (self._gain_roots.max() or 1)) ** 2
        return np.asarray(gains / (gains.sum() or 1))

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the leaf that each row reaches, with shape (rows, rounds, trees per round)."""
        leaves = self._find_leaves(X)
        return leaves.reshape(len(leaves), -1, len(self._base_scores))

    @property
    def _link(self) -> Link:
        return LINK_OF_LOSS.get(self._loss_name, IDENTITY)

    def _ensemble(self) -> TreeEnsemble:
        link, scale = self._link
        return TreeEnsemble(
            self._forest, None, self._base_scores, "sum", False, True, self.n_jobs, link, scale
        )

    def _scores(self, X: Any) -> Floats:
        blocks = self._read_queries(X)
        return self._ensemble().scores(blocks)

    def _staged_scores(self, X: Any) -> Iterator[Floats]:
        blocks = self._read_queries(X)
        ensemble, outputs = self._ensemble(), len(self._base_scores)
        totals = list(self._base_scores)
        for index, values in enumerate(ensemble.each(blocks)):
            weight = 1 if ensemble.weights is None else ensemble.weights[index]
            totals[index % outputs] = totals[index % outputs] + weight * values
            if (index + 1) % outputs == 0:
                yield np.hstack(totals)

    def _compute_partial_dependence_recursion(self, grid: Any, columns: Any) -> Floats:
        """scikit-learn's `partial_dependence` calls this. As there, the base score is left out."""
        points, outputs = read_grid(self, grid, columns), len(self._base_scores)
        weights = vars(self).get("_tree_weights", np.ones(len(self._forest)))
        totals = np.zeros((outputs, len(grid)))
        for index, weight in enumerate(weights):
            values = self._forest.tree(index).partial_dependence(*points)
            totals[index % outputs] += weight * values[:, 0]
        return totals

    def _member_template(self, index: int) -> DecisionTreeRegressor:
        """An unfitted tree with the settings that grew tree `index`."""
        return DecisionTreeRegressor(n_jobs=self.n_jobs)

    def _list_members(self) -> NDArray[np.object_]:
        like = describe_columns(self) | {"n_outputs_": 1}
        members = np.empty(len(self._forest), object)
        members[:] = [
            self._member_template(index)._as_member(self._forest.tree(index), 0, like)
            for index in range(len(members))
        ]
        members.flags.writeable = False  # an edit could not reach the model
        return members.reshape(-1, len(self._base_scores))

    def _matches_target(self, task: _core.Task) -> bool:
        fitted = vars(self)
        base, loss = np.asarray(fitted.get("_base_scores")), str(fitted.get("_loss_name"))
        classes = np.shape(fitted.get("classes_", [0]))
        link = LINK_OF_LOSS.get(loss, IDENTITY).name
        return bool(
            loss in _core.Loss.__members__
            and (link in ("logistic", "softmax")) == ("classes_" in fitted)
            and (task.classes, task.outputs, base.dtype.name, base.ndim) == (0, 1, "float64", 1)
            and classes == ((2,) if link == "logistic" else base.shape)
            and base.size > 0 == len(self._forest) % base.size
            and np.isfinite(base).all()
            and np.shape(fitted.get("_gain_roots", 0)) == (task.columns,)
        )


def count_rounds(model: BoostedModel) -> int:
    """The number of rounds, which early stopping may leave under the most allowed."""
    model._require_fitted()
    return len(model._forest) // len(model._base_scores)


def require_same_task(model: BoostedModel, earlier: BoostedModel) -> None:
    """Raise unless a warm start may add to the trees of an `earlier` fit."""
    for name in ("n_features_in_", "feature_names_in_", "classes_"):
        if not np.array_equal(vars(model).get(name, ()), vars(earlier).get(name, ())):
            raise ValueError(f"warm_start needs the same {name.rstrip('_')} as the last fit.")
    if model._link != earlier._link:
        raise ValueError("warm_start cannot change to a loss that has another link function.")


class BoostedClassifier(ClassifierMixin, BoostedModel):
    classes_: NDArray[Any]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row; among equals, the first in `classes_`."""
        scores = self._scores(X)
        return np.asarray(self.classes_.take(self._link.classes(scores)))

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities, in the order of `classes_`."""
        scores = self._scores(X)
        return self._link.predict(scores)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> Any:
        """Return the raw predictions: a column for each class, or for two only the second's."""
        return squeezed(self._scores(X))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Yield `predict` after each round."""
        for scores in self._staged_scores(X):
            yield self.classes_.take(self._link.classes(scores))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """Yield `predict_proba` after each round."""
        for scores in self._staged_scores(X):
            yield self._link.predict(scores)

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield `decision_function` after each round."""
        yield from map(squeezed, self._staged_scores(X))


class BoostedRegressor(RegressorMixin, BoostedModel):
    def predict(self, X: Any) -> Floats:
        """Return the predicted target for each row."""
        scores = self._scores(X)
        return self._link.predict(scores)[:, 0]

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Yield `predict` after each round."""
        for scores in self._staged_scores(X):
            yield self._link.predict(scores)[:, 0]
