"""How `partial_fit` keeps learning the scale of its data.

The moments take in later batches. When a column's scale or centre has drifted from them, the
network moves to the new units. Its first layer takes up the change, so its function is the same.

That alone would make an idle column ruinous once it wakes: its weights are mostly their random
start, and would be magnified by its growth. So the training step on the batch that wakes it first
drops that noise, by keeping those weights as they are in the network's units.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from hornbeam._base.numeric import OUTPUTS, scale_sparse, view
from hornbeam._data.input import Table
from hornbeam._data.rows import Rows, sample_of, weight_fractions
from hornbeam._data.scaling import Flags, RunningMoments
from hornbeam._networks.inputs import Answers, Inputs
from hornbeam._networks.units import Scaling, has_drifted

if TYPE_CHECKING:
    from hornbeam._networks.layered import LayeredNetwork

# Measuring a small batch takes longer than training on it. So after this many batches, only one in
# so many of those without large values is measured, and it counts for them all.
SETTLED_BATCHES = 32
USUAL_BATCH_STRIDE = 16

# The rows on which two networks are compared, and the steps in each if they are sequences.
PROBE_ROWS = 128
PROBE_STEPS = 8

# A value this many deviations out is wild if at most this share of a batch, or one row, is as far.
WILD_DEVIATIONS = 10
MAX_WILD_SHARE = 0.05
# What part of its usual allowance a model may forget for the sake of wild values.
WILD_ALLOWANCE = 0.05
# Deviations from fewer rows than this are too rough to call a value wild.
MIN_SETTLED_ROWS = 30


def learn_scale(model: "LayeredNetwork", inputs: Inputs, rows: Rows, answers: Answers) -> None:
    """Take in a batch. The model must be a staged with a network of its own."""
    repeats = 1
    if model.t_ >= SETTLED_BATCHES * len(rows) and _is_usual(model, inputs, rows, answers):
        # Multiples of an irrational number keep in step with no cycle in the data.
        if len(model.loss_curve_) * math.sqrt(2) % 1 >= 1 / USUAL_BATCH_STRIDE:
            return
        repeats = USUAL_BATCH_STRIDE
    model._learn_target_scale(answers, rows, repeats)
    if model._column_moments is not None:
        _learn_column_scale(model, inputs, rows, answers, repeats)


def _is_usual(model: "LayeredNetwork", inputs: Inputs, rows: Rows, answers: Answers) -> bool:
    """Whether all of a batch's numbers are of ordinary size in the network's units."""
    targets = answers.targets
    if targets is not None and np.abs(model._to_network_units(targets)).max() > WILD_DEVIATIONS:
        return False
    scaling = model._scaling()
    if model._is_sparse and inputs.table.sparse:
        cells = scale_sparse(inputs.table, scaling.factors).sparse
        return cells is not None and bool(np.abs(cells.values).max(initial=0) <= WILD_DEVIATIONS)
    rows, shares = inputs.rows_of(rows, weight_fractions(rows, None))
    sums = view(inputs.table, *scaling).column_sums(rows, shares, 1)
    return bool(sums.reshape(4, -1)[2].max() <= WILD_DEVIATIONS)


def _learn_column_scale(
    model: "LayeredNetwork", inputs: Inputs, rows: Rows, answers: Answers, repeats: int
) -> None:
    assert model._column_moments is not None
    earlier = RunningMoments(*model._column_moments)
    moments = earlier.merged(model._measure_columns(inputs, rows, answers.weights), repeats)
    model._column_moments = np.array(moments)
    old, new = model._scaling(), model._column_scaling(moments)
    if new.is_same(old):
        return
    drifted = has_drifted((new.centres - old.centres) * new.factors, old.factors / new.factors)
    if not drifted.any():
        return
    if model._is_learning():
        idle = drifted & (earlier.deviations == 0)
        grown = drifted & ~idle & (new.factors < old.factors)
        if (idle | grown).any() and model._can_recentre and not model._is_sparse:
            # The function is then kept where the earlier rows lay.
            centres = np.where(idle | grown, earlier.means, old.centres)
            model._fold_columns(Scaling(centres, old.factors))
        _stretch(model, new, idle)
        if grown.any():
            stretched = model._copy()
            _stretch(stretched, new, grown)
            if _should_stretch(model, stretched, earlier, inputs, rows, answers):
                _stretch(model, new, grown)
    current = model._scaling()
    model._fold_columns(Scaling(*np.where(drifted, new, current)))


def _stretch(model: "LayeredNetwork", new: Scaling, columns: Flags) -> None:
    """Give these columns their new scale, and leave the weights alone."""
    centres, factors = model._scaling()
    model._set_scaling(Scaling(centres, np.where(columns, new.factors, factors)))


def _should_stretch(
    model: "LayeredNetwork",
    stretched: "LayeredNetwork",
    earlier: RunningMoments,
    inputs: Inputs,
    rows: Rows,
    answers: Answers,
) -> bool:
    """Whether `stretched` fits the batch better, and is within the model's error on earlier rows.

    The second test keeps a wild value from erasing a column that the model has learned to use.
    """

    def excess(inputs: Inputs, rows: Rows, answers: Answers) -> float:
        after, before = (each._mean_loss(inputs, rows, answers) for each in (stretched, model))
        return after - before if np.isfinite(before) else -np.inf

    rows = sample_of(rows, PROBE_ROWS)
    far = _far_rows(model, stretched, inputs, rows)
    is_wild = 0 < far.sum() <= max(1, MAX_WILD_SHARE * len(far)) and model.t_ >= MIN_SETTLED_ROWS
    if far.any() and not (is_wild or model._can_fold):
        return True  # such rows would otherwise stay out of the network's reach
    if not excess(inputs, rows, answers) < 0:
        return False
    if model._is_sparse:
        table = inputs.table.as_sparse()
        assert table.sparse
        table = Table(sparse=table.sparse.of(table.sparse.to_scipy()[rows]))
        probe = Inputs(scale_sparse(table, stretched._scaling().factors / model._scaling().factors))
    else:
        probe = _rows_like(earlier, inputs.sequences is not None)
    outputs = model._network.predict(model._features(probe), OUTPUTS, 1, None)
    targets = Answers(None, model._as_targets(outputs), None)
    allowance = model._noise() * (WILD_ALLOWANCE if is_wild else 1)
    return excess(probe, np.arange(probe.examples, dtype=np.int32), targets) <= allowance


def _far_rows(
    model: "LayeredNetwork", stretched: "LayeredNetwork", inputs: Inputs, rows: Rows
) -> Flags:
    """Which rows lie far outside the model's present scale, in a column that has grown."""
    centres, factors = model._scaling()
    columns = np.flatnonzero(factors != stretched._scaling().factors)
    rows = inputs.rows_of(rows, weight_fractions(rows, None))[0]
    if inputs.table.sparse:
        values = inputs.table.sparse.to_scipy()[rows][:, columns].toarray()
    else:
        values = inputs.table.dense_rows(rows)[:, columns]
    distances = np.abs(values - centres[columns]) * factors[columns]
    return np.asarray(distances.max(axis=1) > WILD_DEVIATIONS)


def _rows_like(moments: RunningMoments, as_sequences: bool) -> Inputs:
    """Stand-ins for the earlier rows, which are not kept."""
    steps = PROBE_STEPS if as_sequences else 1
    draws = np.random.default_rng(0).normal(size=(PROBE_ROWS * steps, len(moments.means)))
    table = Table((moments.means + moments.deviations * draws,))
    firsts = np.arange(0, len(draws), steps, dtype=np.int32)
    return Inputs(table, (firsts, np.full_like(firsts, steps)) if as_sequences else None)
