"""Growing forests, and predicting, on a Dask cluster."""

from functools import partial
from typing import Any

from sklearn.utils.validation import check_is_fitted

try:
    import distributed

    import dask
except ImportError as error:
    raise ImportError('hornbeam.dask needs Dask: pip install "hornbeam[dask]"') from error

from hornbeam._trees.forest import Forest
from hornbeam.dask import _split_rows as split_rows
from hornbeam.dask._partitions import map_method
from hornbeam.dask._shared_rows import ClusterFitter

__all__ = ["fit_forest", "predict"]


def fit_forest(
    estimator: Any,
    X: Any,
    y: Any,
    client: Any = None,
    *,
    sample_weight: Any = None,
    shards: int | None = None,
) -> Any:
    """Return a fitted copy of a random forest or extra-trees model, grown on a cluster.

    If X is in memory, every worker gets all of it and grows some of the trees. The result is
    exactly that of `estimator.fit`.

    If X is a Dask array or frame, its rows are dealt out into `shards`, each with the same mix of
    targets, and each tree learns from one shard. By default there is one for each worker.

    `client` defaults to the current `distributed.Client`. Work that is lost with a worker is done
    again.
    """
    if not isinstance(estimator, Forest):
        raise TypeError(
            "fit_forest takes hornbeam's random forests and extra trees, not "
            f"{type(estimator).__name__}."
        )
    client = client or distributed.get_client()
    client.wait_for_workers(1)
    workers = len(client.nthreads())
    if dask.is_dask_collection(X):
        return split_rows.fit(
            estimator._copy(), X, y, sample_weight, client, workers if shards is None else shards
        )
    y, sample_weight = client.compute([y, sample_weight], sync=True, traverse=False)
    return estimator._copy()._fit(X, y, sample_weight, partial(ClusterFitter, client, workers))


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """Apply a fitted model to each partition of a Dask array or frame, lazily.

    `method` may be any that gives a row of results for each row, such as "predict_proba". An
    array gives an array, and a frame a series or a frame with the same index.
    """
    check_is_fitted(model)
    if not dask.is_dask_collection(X):
        raise TypeError(f"X is not a Dask array or frame. Call model.{method}(X).")
    return map_method(model, X, method)
