"""How `partial_fit` keeps learning the scale of its data.

The moments take in later batches. When a column's scale or centre has drifted from them, the
network moves to the new units. Its first layer takes up the change, so its function is the same.

That alone would make an idle column ruinous once it wakes: its weights are mostly their random
start, and would be magnified by its growth. So the training step on the batch that wakes it first
drops that noise, by keeping those weights as they are in the network's units.

The moments may also forget a few batches that were far too wide (see bulk.py). What was learned in
their units may be noise, so the network keeps its function only if that fits the batch better than
a fresh last layer (for targets), or than keeping the weights as they are (for columns).

When the targets' scale jumps, keeping the function leaves the last layer so small that one step
swamps it. So the weights stay as they are in the network's units, if that fits the batch clearly
better. If X jumps too, the first layer would also be magnified, and it is enough that this fits no
worse. Failing that, a factor moves between the two layers, which under ReLU keeps the function.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_regressor

from hornbeam import _core
from hornbeam._base.numeric import MEANS, scale_sparse, view
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Table
from hornbeam._data.offsets import centre_sparse
from hornbeam._data.rows import sample_of, weighted_rows
from hornbeam._data.scaling import Flags, RunningMoments
from hornbeam._data.targets import Floats
from hornbeam._networks.bulk import COLUMN_GROWTH, TARGET_GROWTH, track
from hornbeam._networks.bursts import clipped_burst
from hornbeam._networks.divergence import is_clearly_worse
from hornbeam._networks.inputs import Inputs, Targets, TrainingData
from hornbeam._networks.layers import split_layers
from hornbeam._networks.scalers import Scaling, has_drifted
from hornbeam._networks.training import Training

if TYPE_CHECKING:
    from hornbeam._networks.layered import LayeredNetwork

# Measuring a small batch takes longer than training on it. So after this many batches, only one in
# so many of those without large values is measured, and it counts for them all.
SETTLED_BATCHES = 32
USUAL_BATCH_STRIDES = 16, 256  # early in a stream, and in a long one
# A large dense batch is screened for those values on a sample of its rows.
SCREENED_ROWS = 32
SCREENED_CELLS = 1 << 15

# The rows on which two networks are compared, and the steps in each if they are sequences.
PROBE_ROWS = 128
PROBE_STEPS = 8

# A value this many deviations out is wild if at most this part of a batch, or one row, is as far.
WILD_DEVIATIONS = 10
MAX_WILD_FRACTION = 0.05
# What part of its usual allowance a model may forget for the sake of wild values.
WILD_ALLOWANCE = 0.05
# Deviations from fewer rows than this are too rough to call a value wild.
MIN_SETTLED_ROWS = 30
# A network that has seen only so many rows has little to lose.
MAX_YOUNG_ROWS = 256
# The epochs or batches whose mean loss is a network's present error.
RECENT_LOSSES = 20
# A rate up to this is not meant to change the model.
MAX_IDLE_RATE = 1e-6
# A scale jumps if one batch makes it grow or shrink by more than this factor.
MIN_JUMP = 3


def learn_scale(model: "LayeredNetwork", data: TrainingData) -> TrainingData:
    """Take in a batch, and return it as it is to be learned. The model must be a staged copy."""
    repeats, batches = 1, model.t_ // len(data.rows)
    values = data.targets.values
    if (
        values is not None
        and np.abs(model._target_scaler.to_network(values)).max() > WILD_DEVIATIONS
    ):
        if _is_learning(model) and (clipped := clipped_burst(model, data, WILD_DEVIATIONS)):
            return clipped
        data = without_wild_targets(model, data)
    elif batches >= SETTLED_BATCHES and _has_usual_columns(model, data):
        shortest, longest = USUAL_BATCH_STRIDES
        repeats = min(max(batches // SETTLED_BATCHES, shortest), longest)
        # Multiples of an irrational number keep in step with no cycle in the data.
        if len(model.loss_curve_) * math.sqrt(2) % 1 >= 1 / repeats:
            return data
    before = model._copy()
    _learn_target_scale(model, data, repeats)
    _learn_column_scale(model, data, repeats)
    if model._network is not before._network and _is_learning(model):
        _rebalance(model, before, data)
    return data


def without_wild_targets(model: "LayeredNetwork", data: TrainingData) -> TrainingData:
    """Clip a regression target that is wild, and farther out than any other so far.

    One such value would set the scale for good, and stall Adam. A second one is believed, so
    neither a change of scale nor a long tail is lost. A batch that is a small part of the stream so
    far counts as one value.
    """
    scaler, values = model._target_scaler, data.targets.values
    if values is None or not model.standardize or not is_regressor(model):
        return data
    ordered = np.sort(values[data.rows], axis=0)
    # Twice, so that they count among the second most extreme.
    earlier = [] if scaler.range is None else [scaler.range] * 2
    pool = np.sort(np.vstack([ordered, *earlier]), axis=0)
    if scaler.moments is not None:
        moments, seen = RunningMoments(*scaler.moments), model.t_
        model._target_scaler = replace(scaler, range=pool[[0, -1]])
    elif (seen := len(ordered)) >= MIN_SETTLED_ROWS:
        inner = Targets(None, ordered, None)
        moments = scaler.measure(TrainingData(data.inputs, weighted_rows(seen, None)[1:-1], inner))
    if seen < MIN_SETTLED_ROWS:
        return data
    reach = np.where(moments.deviations > 0, WILD_DEVIATIONS * moments.deviations, np.inf)
    low, high = moments.means - reach, moments.means + reach
    if scaler.range is not None and len(ordered) <= MAX_WILD_FRACTION * seen:
        low, high = np.minimum(low, scaler.range[0]), np.maximum(high, scaler.range[1])
    elif len(pool) > 1:
        low, high = np.minimum(low, pool[1]), np.maximum(high, pool[-2])
    return data._replace(targets=data.targets._replace(values=values.clip(low, high)))


def _is_learning(model: "LayeredNetwork") -> bool:
    return model.learning_rate_init > MAX_IDLE_RATE


def _has_usual_columns(model: "LayeredNetwork", data: TrainingData) -> bool:
    """Whether a batch's X is of ordinary size in the network's units."""
    table, scaler = data.inputs.table, model._column_scaler
    if scaler.is_sparse and table.sparse:
        if scaler.centres is not None:
            table = centre_sparse(table, scaler.centres)
        cells = scale_sparse(table, scaler.scaling.factors).sparse
        return cells is not None and bool(np.abs(cells.values).max(initial=0) <= WILD_DEVIATIONS)
    rows = data.rows if data.inputs.sequences is None else data.inputs.rows_of(data.rows)[0]
    rows = sample_of(rows, max(SCREENED_ROWS, SCREENED_CELLS // table.shape[1]))
    return view(table, *scaler.scaling).is_within(rows, WILD_DEVIATIONS)


def _learn_target_scale(model: "LayeredNetwork", data: TrainingData, repeats: int) -> None:
    scaler = model._target_scaler
    if scaler.moments is None:
        return
    earlier = RunningMoments(*scaler.moments)
    moments, forgot = _take_in(model, "_target_bulk", earlier, scaler.measure(data), repeats)
    model._target_scaler = scaler = replace(scaler, moments=np.array(moments))
    offsets, scales = scaler.best_scaling(moments)
    old_offsets = 0.0 if scaler.offsets is None else scaler.offsets
    old_scales = 1.0 if scaler.scales is None else scaler.scales
    shifts, ratios = (old_offsets - offsets) / scales, old_scales / scales
    if not has_drifted(shifts, ratios).any():
        return
    has_woken = (earlier.deviations == 0) & (moments.deviations > 0)
    if _is_learning(model):
        # A target that was constant had no unit, so the network has learned nothing in it.
        shifts, ratios = np.where(has_woken, 0, shifts), np.where(has_woken, 1, ratios)
    with model._changing_layers() as (weights, biases):
        scaler.fold(weights[-1], biases[-1], shifts, ratios)
    model._target_scaler = replace(scaler, offsets=offsets, scales=scales)
    if forgot.any():
        fresh, scores = model._copy(), scaler.scores_of(forgot)
        start = model._starting_layers(np.random.RandomState(model._epoch_seed))[1]
        with fresh._changing_layers() as layers:
            for parts, starts in zip(layers, start, strict=True):
                parts[-1][..., scores] = starts[-1][..., scores]
        if not _loss(model, data) < _loss(fresh, data):
            model._network = fresh._network
    is_squared_error = scaler.out_activation == "identity" and not model._network.components
    if is_squared_error and not (forgot.any() or has_woken.any() or _has_jumped(ratios)):
        _rescale_optimiser(model, float(np.mean(ratios)))
    else:
        _clear_optimiser(model)  # every gradient changes with the loss's unit


def _has_jumped(ratios: Floats) -> bool:
    return bool(ratios.min() < 1 / MIN_JUMP or ratios.max() > MIN_JUMP)


def _rebalance(model: "LayeredNetwork", before: "LayeredNetwork", data: TrainingData) -> None:
    """Repair the sizes of the weights, if the targets' scale has jumped since `before`."""
    targets = np.atleast_1d(model._target_scaler.line()[1] / before._target_scaler.line()[1])
    if not _has_jumped(targets):
        return
    kept = model._copy()
    kept._network = before._network.copy()
    columns = before._column_scaler.scaling.factors / model._column_scaler.scaling.factors
    if columns.max() > MIN_JUMP if targets.max() > MIN_JUMP else columns.min() < 1 / MIN_JUMP:
        for other in (_balanced(model, before), kept):
            if not is_clearly_worse(_loss(other, data), _loss(model, data)):
                model._network = other._network
    elif is_clearly_worse(_loss(model, data), _loss(kept, data)):
        model._network = kept._network
    _clear_optimiser(model)


def _balanced(model: "LayeredNetwork", before: "LayeredNetwork") -> "LayeredNetwork":
    """A copy whose first and last layers give back what one gained and the other lost in size."""
    balanced = model._copy()
    old = split_layers(before._network.parameters(), before._network.shapes)[0]
    with balanced._changing_layers() as (weights, biases):
        sizes = np.array([[np.linalg.norm(part[i]) for i in (0, -1)] for part in (old, weights)])
        first, last = sizes[1] / sizes[0] if sizes.all() else (1, 1)
        factor = np.median([1, first, 1 / last])
        for part in (weights[0], *biases[:-1]):
            part /= factor
        weights[-1] *= factor
    return balanced


def _take_in(
    model: "LayeredNetwork", name: str, earlier: RunningMoments, batch: RunningMoments, repeats: int
) -> tuple[RunningMoments, Flags]:
    """Update the bulk of this name. Return the new moments, and which of them forgot some rows."""
    may_forget = _is_learning(model) and model.t_ >= MIN_SETTLED_ROWS
    growth = TARGET_GROWTH if name == "_target_bulk" else COLUMN_GROWTH
    tracked = track(earlier, vars(model).get(name), batch, repeats, may_forget, growth)
    setattr(model, name, tracked.bulk)
    return tracked.moments, tracked.forgot


def _loss(model: "LayeredNetwork", data: TrainingData) -> float:
    rows = sample_of(data.rows, PROBE_ROWS)
    return Training(model, data, True).mean_loss(model._network.parameters(), rows)


def _clear_optimiser(model: "LayeredNetwork") -> None:
    """The network must be the staged model's own."""
    model._network.steps = 0
    for slot in (_core.Slot.means, _core.Slot.squares):
        if model._network.get(slot) is not None:
            model._network.set(slot, np.zeros(model._network.size))


def _rescale_optimiser(model: "LayeredNetwork", ratio: float) -> None:
    """Follow the gradients when the targets and the last layer are multiplied by `ratio`.

    Clearing Adam's moments would make its next steps full-sized, which upsets a trained network.
    """
    network = model._network
    inputs, outputs = network.shapes[-1]
    factors = np.full(network.size, ratio**2)
    factors[-(inputs + 1) * outputs :] = ratio
    for slot, power in ((_core.Slot.means, 1), (_core.Slot.squares, 2)):
        if (moments := network.get(slot)) is not None:
            network.set(slot, moments * factors**power)


def _learn_column_scale(model: "LayeredNetwork", data: TrainingData, repeats: int) -> None:
    scaler = model._column_scaler
    if scaler.moments is None:
        return
    earlier = RunningMoments(*scaler.moments)
    batch = scaler.measure(data, thread_count(model.n_jobs))
    moments, forgot = _take_in(model, "_column_bulk", earlier, batch, repeats)
    scaler.moments = np.array(moments)
    if forgot.any():
        scaler.forget(forgot, moments)
    model._column_scaler = scaler
    old, new = scaler.scaling, scaler.next_scaling(moments, _is_learning(model))
    drifted = has_drifted((new.centres - old.centres) * new.factors, old.factors / new.factors)
    if not drifted.any():
        return
    if forgot.any():
        _narrow(model, Scaling(*np.where(forgot, new, old)), data)
        old, drifted = model._column_scaler.scaling, drifted & ~forgot
    if _is_learning(model):
        idle = drifted & (earlier.deviations == 0)
        grown = drifted & ~idle & (new.factors < old.factors)
        moved = (idle | grown) & (earlier.means != old.centres)
        if moved.any() and scaler.can_recentre:
            # The function is then kept where the earlier rows lay.
            _fold(model, Scaling(np.where(moved, earlier.means, old.centres), old.factors))
        _stretch(model, new, idle)
        model._wake_columns(idle, data)
        if grown.any():
            stretched = model._copy()
            _stretch(stretched, new, grown)
            if _should_stretch(model, stretched, earlier, data):
                _stretch(model, new, grown)
    if scaler.can_fold:
        _fold(model, Scaling(*np.where(drifted, new, model._column_scaler.scaling)))


def _narrow(model: "LayeredNetwork", new: Scaling, data: TrainingData) -> None:
    """Move to the scaling of moments that forgot, keeping the network's function or its weights."""
    folded = model._copy()
    model._column_scaler = model._column_scaler.with_scaling(*new)
    if model._column_scaler.can_fold:
        _fold(folded, new)
        if is_clearly_worse(_loss(model, data), _loss(folded, data)):
            model._network = folded._network
    model._network = model._network.copy()
    _clear_optimiser(model)  # whose squares the wide rows may have swamped


def _fold(model: "LayeredNetwork", new: Scaling) -> None:
    """Move to another scaling without changing the network's function."""
    with model._changing_layers() as layers:
        model._column_scaler.fold(layers, new)
    model._column_scaler = model._column_scaler.with_scaling(*new)


def _stretch(model: "LayeredNetwork", new: Scaling, columns: Flags) -> None:
    """Give these columns their new scale, and leave the weights alone."""
    scaler = model._column_scaler
    centres, factors = scaler.scaling
    model._column_scaler = scaler.with_scaling(centres, np.where(columns, new.factors, factors))


def _should_stretch(
    model: "LayeredNetwork",
    stretched: "LayeredNetwork",
    earlier: RunningMoments,
    data: TrainingData,
) -> bool:
    """Whether `stretched` fits the batch better, and is within the model's error on earlier rows.

    The second test keeps a wild value from erasing a column that the model has learned to use.
    """

    def excess(data: TrainingData) -> float:
        before, after = _loss(model, data), _loss(stretched, data)
        return after - before if np.isfinite(before) else -np.inf

    data, scaler = data._replace(rows=sample_of(data.rows, PROBE_ROWS)), model._column_scaler
    ratios = stretched._column_scaler.scaling.factors / scaler.scaling.factors
    far = _far_rows(data, scaler.scaling, np.flatnonzero(ratios != 1))
    is_wild = 0 < far.sum() <= max(1, MAX_WILD_FRACTION * len(far)) and model.t_ >= MIN_SETTLED_ROWS
    if far.any() and not is_wild and (model.t_ <= MAX_YOUNG_ROWS or not scaler.can_fold):
        return True  # such rows would otherwise stay out of the network's reach
    if not excess(data) < 0:
        return False
    if scaler.is_sparse:
        sparse = data.inputs.table.as_sparse().sparse
        assert sparse
        rows = centre_sparse(Table(sparse=sparse.of(sparse.to_scipy()[data.rows])), earlier.means)
        probe = Inputs(centre_sparse(scale_sparse(rows, ratios), -earlier.means))
    else:
        probe = _rows_like(earlier, data.inputs.sequences is not None)
    outputs = model._network.predict(model._features(probe), MEANS, 1, None)
    targets = Targets(None, model._target_scaler.to_user(outputs.reshape(len(outputs), -1)), None)
    allowance = _noise(model) * (WILD_ALLOWANCE if is_wild else 1)
    return excess(TrainingData(probe, weighted_rows(len(outputs), None), targets)) <= allowance


def _noise(model: "LayeredNetwork") -> float:
    """A rise in the loss that is about as large as the network's present error."""
    if model._network.components:  # what a Gaussian loses when its mean is off by one deviation
        return model.n_outputs_ / 2
    recent = float(np.mean(model.loss_curve_[-RECENT_LOSSES:] or 0))
    return 2 * recent / model._target_scaler.loss_unit(model.n_outputs_)


def _far_rows(data: TrainingData, scaling: Scaling, columns: NDArray[np.intp]) -> Flags:
    """Which rows lie far outside this scaling, in any of these columns."""
    table, rows = data.inputs.table, data.inputs.rows_of(data.rows)[0]
    if table.sparse:
        values = table.sparse.to_scipy()[rows][:, columns].toarray()
    else:
        values = table.dense_rows(rows)[:, columns]
    distances = np.abs(values - scaling.centres[columns]) * scaling.factors[columns]
    return np.asarray(distances.max(axis=1) > WILD_DEVIATIONS)


def _rows_like(moments: RunningMoments, as_sequences: bool) -> Inputs:
    """Stand-ins for the earlier rows, which are not kept."""
    steps = PROBE_STEPS if as_sequences else 1
    draws = np.random.default_rng(0).normal(size=(PROBE_ROWS * steps, len(moments.means)))
    table = Table((moments.means + moments.deviations * draws,))
    firsts = np.arange(0, len(draws), steps, dtype=np.int32)
    return Inputs(table, (firsts, np.full_like(firsts, steps)) if as_sequences else None)
