"""The training rows, where `fit` is given a search structure that already holds them."""

from typing import Any

import numpy as np

from hornbeam._base.sklearn_private import rows_of_neighbors_model

COMPARED_NEIGHBORS = 8


def is_index(X: Any) -> bool:
    """Whether X is a KDTree, a BallTree or a neighbours estimator of scikit-learn's."""
    return type(X).__module__.startswith("sklearn.neighbors.")


def rows_of(index: Any) -> Any:
    return np.asarray(index.data) if hasattr(index, "query") else rows_of_neighbors_model(index)


def require_same_metric(model: Any, index: Any) -> None:
    """scikit-learn would search by the index's own metric, which a tree does not tell."""
    row, count = model._rows[:1], min(COMPARED_NEIGHBORS, model.n_samples_fit_)
    search = index.query if hasattr(index, "query") else index.kneighbors
    ours, theirs = model.kneighbors(row, count)[0], search(row, count)[0]
    if not np.allclose(ours, theirs, 1e-4, 1e-4 * theirs.max()):
        raise ValueError(
            f"The {type(index).__name__} given as X measures other distances than "
            f"metric={model.metric!r}. Give both the same metric."
        )
