"""A forest whose table is spread over a cluster: each tree learns from one shard of the rows."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import dask
from hornbeam import _core
from hornbeam._base.sampling import Seeds
from hornbeam._base.sklearn_private import num_samples
from hornbeam._base.slicing import take_rows
from hornbeam._base.threads import thread_count
from hornbeam._data.categories import merge_orders, without_twins
from hornbeam._data.schema import Encoding, Schema
from hornbeam._data.targets import read_weights
from hornbeam._persistence.state import State
from hornbeam._trees.forest import Forest, ForestClassifier
from hornbeam._trees.targets import (
    ClassTargets,
    Training,
    class_targets_of,
    read_known_targets,
    read_training,
    targets_of,
)
from hornbeam.dask._dealing import Turns, deal_rows, plan_turns
from hornbeam.dask._partitions import aligned_partitions, require_same_rows
from hornbeam.dask._tasks import Plan, grow, join

# These need one table of all the rows.
REFUSED = ("oob_score", "warm_start", "quantiles")
SURVEYED = (
    "n_features_in_",
    "feature_names_in_",
    "_column_keys",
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
    with forest._fitting() as staged:
        for name in REFUSED:
            if getattr(forest, name, False):
                raise ValueError(f"{name} needs X in memory, not as a Dask collection.")
        with client.as_current():
            partitions = aligned_partitions(X, y, sample_weight)

        def on_partitions(task: Callable[..., Any]) -> Any:
            plan = dask.delayed(Plan.of(staged), traverse=False)
            tasks = [dask.delayed(task)(plan, *part) for part in partitions]
            return client.compute(tasks, sync=True)

        seed, surveys = forest._seed(), on_partitions(_survey)
        partitions = [part for part, survey in zip(partitions, surveys, strict=True) if survey.rows]
        _agree(staged, [survey.attributes for survey in surveys if survey.rows])

        staged._seeds = _core.tree_seeds(seed, forest.n_estimators)
        staged._tree_settings = staged._describe_trees()
        count = min(shards, forest.n_estimators)
        class_counts = np.array(on_partitions(_count_classes))
        if not class_counts.any():
            raise ValueError("Sample weights must contain at least one non-zero number.")
        turns = plan_turns(class_counts, count, seed)
        pilot = None
        if turns[0].copies.max() > 1 and isinstance(staged, ForestClassifier):
            pilot = Plan.of(staged).forest()
            pilot.class_weight = None
            unweighted = [(X, y, dask.delayed(_counted)(weights)) for X, y, weights in partitions]
            _grow_on_shards(pilot, unweighted, turns, None, client)
        _grow_on_shards(staged, partitions, turns, pilot, client)
    return forest


def _grow_on_shards(
    forest: Forest, partitions: list[Any], turns: list[Turns], pilot: Forest | None, client: Any
) -> None:
    plan, shared = (dask.delayed(value, traverse=False) for value in (Plan.of(forest), pilot))
    shards = turns[0].shards
    chunks = [
        dask.delayed(_deal, nout=shards)(plan, *part, its_turns, shared)
        for part, its_turns in zip(partitions, turns, strict=True)
    ]
    tasks = [
        dask.delayed(_grow)(plan, [chunk[shard] for chunk in chunks], seeds)
        for shard, seeds in enumerate(np.array_split(forest._seeds, shards))
    ]
    states = client.compute(tasks, sync=True)
    forest._forest, forest._columns_with_gaps = join(states, thread_count(forest.n_jobs))


def _counted(weights: Any) -> Any:
    return None if weights is None else np.asarray(weights) != 0


def _survey(plan: Plan, X: Any, y: Any, sample_weight: Any) -> Survey:
    """One partition's columns, categories and classes."""
    rows = num_samples(X)
    require_same_rows(X, y)
    require_same_rows(X, sample_weight)
    if rows == 0:
        return Survey(0, {})
    forest = plan.on_worker()
    forest.n_jobs, forest.class_weight = 1, None  # which may name classes that lie elsewhere
    read_training(forest, X, y, None)
    return Survey(rows, {name: vars(forest)[name] for name in SURVEYED if name in vars(forest)})


def _agree(forest: Forest, surveys: Sequence[dict[str, Any]]) -> None:
    if not surveys:
        raise ValueError("X has no rows.")
    forest.__dict__.update(surveys[0])
    parts: dict[int, list[Encoding]] = {}
    for survey in surveys:
        for column, encoding in survey["_schema"].encodings.items():
            parts.setdefault(column, []).append(encoding)
    encodings = {column: _merge_encodings(found) for column, found in parts.items()}
    # A column is empty only if it is so everywhere; elsewhere it may hold plain numbers.
    forest._schema = Schema(
        {
            column: encoding
            for column, encoding in sorted(encodings.items())
            if encoding.kind != "empty"
            or all(column in survey["_schema"].encodings for survey in surveys)
        }
    )
    if isinstance(forest, ForestClassifier):
        found = [
            part["classes_"] if forest.n_outputs_ > 1 else [part["classes_"]] for part in surveys
        ]
        classes = [np.unique(np.concatenate(output)) for output in zip(*found, strict=True)]
        ClassTargets(classes).store(forest)


def _merge_encodings(parts: list[Encoding]) -> Encoding:
    """One column's, from those of its partitions."""
    parts = [part for part in parts if part.kind != "empty"] or parts
    orders: list[Any] = [part.categories for part in parts]
    if not parts[0].is_categorical:
        return parts[0]
    has_few_rare = all(part.has_few_rare for part in parts)
    if all(part.kind == "ordered" for part in parts):
        return Encoding("ordered", 0, merge_orders(orders), has_few_rare)
    categories = without_twins(set().union(*orders))
    return Encoding("categories", 0, Encoding.in_order(categories), has_few_rare)


def _read_targets(
    plan: Plan, X: Any, y: Any, sample_weight: Any
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Each row's targets, weight, and first output's class, which for regression is 0."""
    forest, rows = plan.on_worker(), num_samples(X)
    targets = read_known_targets(forest, y, rows).reshape(rows, -1)
    weights = np.asarray(1 if sample_weight is None else sample_weight, np.float64)
    classes = targets[:, 0] if isinstance(forest, ForestClassifier) else np.zeros(rows, int)
    return targets, np.broadcast_to(weights, rows), classes


def _count_classes(plan: Plan, X: Any, y: Any, sample_weight: Any) -> NDArray[Any]:
    """The rows of each class that count."""
    forest = plan.on_worker()
    _, weights, classes = _read_targets(plan, X, y, sample_weight)
    count = class_targets_of(forest).counts[0] if isinstance(forest, ForestClassifier) else 1
    return np.bincount(classes[weights != 0], minlength=count)


def _deal(plan: Plan, X: Any, y: Any, sample_weight: Any, turns: Turns, pilot: Any) -> list[Any]:
    """Each shard's part of a partition."""
    targets, weights, classes = _read_targets(plan, X, y, sample_weight)
    probabilities = None
    if pilot is not None:
        probabilities = pilot.predict_proba(X)
        probabilities = probabilities[0] if pilot.n_outputs_ > 1 else probabilities
    chunks = deal_rows(turns, np.flatnonzero(weights), targets[:, 0], classes, probabilities)
    return [
        (take_rows(X, rows), targets[rows], None if sample_weight is None else weights[rows])
        for rows in chunks
    ]


def _grow(plan: Plan, chunks: list[Any], seeds: Seeds) -> State:
    forest = plan.on_worker()
    tables, targets, weights = zip(*chunks, strict=True)
    blocks = forest._read_table(_stacked(tables), forest._schema)
    dtype = np.int32 if isinstance(forest, ForestClassifier) else np.float64
    y: NDArray[Any] = np.concatenate(targets, dtype=dtype)
    y = y[:, 0] if forest.n_outputs_ == 1 else y
    given = None if weights[0] is None else read_weights(np.concatenate(weights), len(y))
    training = Training(blocks, y, targets_of(forest).weigh(forest, y, given))
    return grow(forest, blocks, y, forest._sample(training), seeds)


def _stacked(tables: Sequence[Any]) -> Any:
    if nw.dependencies.is_pandas_dataframe(tables[0]):
        return nw.dependencies.get_pandas().concat(tables)
    return sparse.vstack(tables, "csr") if sparse.issparse(tables[0]) else np.concatenate(tables)
