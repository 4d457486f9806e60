"""A forest whose table is spread over a cluster: each tree learns from one shard of the rows."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import dask
import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import _num_samples

from hornbeam import _core
from hornbeam._cluster.partitions import aligned_partitions
from hornbeam._cluster.tasks import Plan, grow, join
from hornbeam._input import take_rows
from hornbeam._sampling import Seeds
from hornbeam._schema import Encoding, Schema
from hornbeam._state import State
from hornbeam._targets import read_weights
from hornbeam._trees.base import Training, count_rows
from hornbeam._trees.forest import Forest
from hornbeam._trees.supervised import TreeClassifier

# These need one table of all the rows.
REFUSED = ("oob_score", "warm_start", "quantiles")
SURVEYED = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "classes_",
    "_schema",
    "_input_dtypes",
)


class Survey(NamedTuple):
    rows: int
    attributes: dict[str, Any]


def fit(forest: Forest, X: Any, y: Any, sample_weight: Any, client: Any, shards: int) -> Forest:
    if not isinstance(shards, Integral) or shards < 1:
        raise ValueError(f"shards must be a whole number above 0, got {shards!r}.")
    with forest._fitting() as draft:
        for name in REFUSED:
            if getattr(forest, name, False):
                raise ValueError(f"{name} needs X in memory, not as a Dask collection.")
        with client.as_current():
            partitions = aligned_partitions(X, y, sample_weight)
        seed, plan = forest._seed(), dask.delayed(Plan.of(draft), traverse=False)
        surveys = client.gather(
            client.compute([dask.delayed(_survey)(plan, *own) for own in partitions])
        )
        partitions = [own for own, survey in zip(partitions, surveys, strict=True) if survey.rows]
        sizes = [survey.rows for survey in surveys if survey.rows]
        _agree(draft, [survey.attributes for survey in surveys if survey.rows])

        draft._seeds = _core.tree_seeds(seed, forest.n_estimators)
        draft._tree_settings = draft._describe_trees()
        count, plan = (
            min(shards, forest.n_estimators, sum(sizes)),
            dask.delayed(Plan.of(draft), traverse=False),
        )
        hands = [
            dask.delayed(_deal, nout=count)(plan, *own, int(start), count, seed)
            for own, start in zip(partitions, np.cumsum([0, *sizes[:-1]]), strict=True)
        ]
        tasks = [
            dask.delayed(_grow)(plan, [hand[shard] for hand in hands], seeds)
            for shard, seeds in enumerate(np.array_split(draft._seeds, count))
        ]
        draft._forest = join(draft, client.gather(client.compute(tasks)))
    return forest


def _survey(plan: Plan, X: Any, y: Any, sample_weight: Any) -> Survey:
    """One partition's columns, levels and classes."""
    rows = _num_samples(X)
    if any(own is not None and _num_samples(own) != rows for own in (y, sample_weight)):
        raise ValueError("X, y and sample_weight must be cut into partitions of the same lengths.")
    if rows == 0:
        return Survey(0, {})
    forest = plan.on_worker()
    forest.n_jobs, forest.class_weight = 1, None  # which may name classes that lie elsewhere
    forest._read_training(X, y, None)
    return Survey(rows, {name: vars(forest)[name] for name in SURVEYED if name in vars(forest)})


def _agree(forest: Forest, surveys: Sequence[dict[str, Any]]) -> None:
    if not surveys:
        raise ValueError("X has no rows.")
    forest.__dict__.update(surveys[0])
    encodings: dict[int, Encoding] = {}
    for survey in surveys:
        for column, own in survey["_schema"].encodings.items():
            known = encodings.setdefault(column, own)
            if known.kind == "empty":
                encodings[column] = own
            elif known.kind == own.kind == "levels":
                encodings[column] = replace(
                    known, levels=Encoding.in_order({*known.levels, *own.levels})
                )
    # A column is empty only if it is so everywhere; elsewhere it may hold plain numbers.
    forest._schema = Schema(
        {
            column: own
            for column, own in sorted(encodings.items())
            if own.kind != "empty"
            or all(column in survey["_schema"].encodings for survey in surveys)
        }
    )
    if isinstance(forest, TreeClassifier):
        found = [own["classes_"] if forest.n_outputs_ > 1 else [own["classes_"]] for own in surveys]
        forest._set_classes([np.unique(np.concatenate(own)) for own in zip(*found, strict=True)])


def _deal(
    plan: Plan, X: Any, y: Any, sample_weight: Any, start: int, shards: int, seed: int
) -> list[Any]:
    """A partition's rows, in order of target, go to the shards in turn."""
    forest, rows = plan.on_worker(), _num_samples(X)
    targets = forest._read_known_targets(y, rows) - forest._number_targets(
        np.zeros((1, forest.n_outputs_), np.int32)
    )
    weights = None if sample_weight is None else np.asarray(sample_weight, np.float64)
    order = np.random.default_rng([seed, start]).permutation(rows)
    order = order[np.argsort(targets[order, 0], kind="stable")]
    hands = (np.sort(order[(shard - start) % shards :: shards]) for shard in range(shards))
    return [
        (take_rows(X, own), targets[own], None if weights is None else weights[own])
        for own in hands
    ]


def _grow(plan: Plan, hands: list[Any], seeds: Seeds) -> State:
    forest = plan.on_worker()
    tables, targets, weights = zip(*hands, strict=True)
    blocks = forest._read_table(_stacked(tables), forest._schema)
    y: NDArray[Any] = np.concatenate(
        targets, dtype=np.int32 if isinstance(forest, TreeClassifier) else np.float64
    )
    y = y[:, 0] if forest.n_outputs_ == 1 else y
    given = read_weights(
        None if weights[0] is None else np.concatenate(weights), count_rows(blocks)
    )
    training = Training(blocks, y, forest._weigh(y, given))
    return grow(forest, training, forest._sample(training), seeds)


def _stacked(tables: Sequence[Any]) -> Any:
    if nw.dependencies.is_pandas_dataframe(tables[0]):
        return nw.dependencies.get_pandas().concat(tables)
    return sparse.vstack(tables, "csr") if sparse.issparse(tables[0]) else np.concatenate(tables)
