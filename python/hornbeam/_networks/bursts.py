"""Batches whose targets are nearly all far out, although their X is as usual.

No function of X predicts such a *burst*, and its squared errors would outweigh all other batches.
A long tail is different: it puts a few large values in any batch, and never most of one.
"""

from typing import TYPE_CHECKING

import numpy as np

from hornbeam._base.threads import thread_count
from hornbeam._data.scaling import RunningMoments
from hornbeam._networks.bulk import MAJORITY, NARROWNESS
from hornbeam._networks.inputs import TrainingData

if TYPE_CHECKING:
    from hornbeam._networks.layered import LayeredNetwork

# In fewer rows, a burst cannot be told from a long tail.
MIN_BURST_ROWS = 8
# Once bursts lead the other batches by this many, the change is taken to be lasting.
MAX_BURST_LEAD = 16
# A burst's targets are clipped to this many deviations, so training still moves towards them.
BURST_DEVIATIONS = 2
# A column has moved if its mean is off by this many standard errors, of at most so many rows.
MOVED_ERRORS = 4
MOVED_ROWS = 32


def clipped_burst(model: "LayeredNetwork", data: TrainingData, far: float) -> TrainingData | None:
    """The batch with its targets clipped, if most are `far` deviations out and X does not say why.

    This counts the bursts, so it must see every batch that has a far target.
    """
    values, stored, rows = data.targets.values, model._target_scaler.moments, len(data.rows)
    if values is None or stored is None or rows < MIN_BURST_ROWS:
        return None
    moments = RunningMoments(*stored)
    deviations = np.where(moments.deviations > 0, moments.deviations, np.inf)
    is_burst = (np.abs(values[data.rows] - moments.means) > far * deviations).mean(axis=0) > 0.5
    if not is_burst.any() or _columns_have_moved(model, data):
        return None
    # The lead is kept as the row count at which later batches will have made up for it.
    lead = max(vars(model).get("_burst_end", 0) - model.t_, 0) + rows
    limit = min(MAX_BURST_LEAD * rows, model.t_ // MAJORITY)
    model._burst_end = model.t_ + rows + min(lead, limit + rows)
    if lead > limit:
        return None
    reach = np.where(is_burst, BURST_DEVIATIONS, far) * deviations
    clipped = values.clip(moments.means - reach, moments.means + reach)
    return data._replace(targets=data.targets._replace(values=clipped))


def _columns_have_moved(model: "LayeredNetwork", data: TrainingData) -> bool:
    """Whether the batch's X may differ from the earlier rows', in a column's mean or spread."""
    scaler = model._column_scaler
    if scaler.moments is None or scaler.is_sparse:  # which has no means to compare
        return True
    earlier = RunningMoments(*scaler.moments)
    batch = scaler.measure(data, thread_count(model.n_jobs))
    errors = np.maximum(earlier.deviations, batch.deviations)
    errors /= np.sqrt(min(len(data.rows), MOVED_ROWS))
    has_shifted = np.abs(batch.means - earlier.means) > MOVED_ERRORS * errors
    has_shifted &= (errors > 0) | (batch.anchors != earlier.anchors)  # a constant's mean is rounded
    has_widened = (batch.deviations > NARROWNESS * earlier.deviations) & (batch.binary == 0)
    return bool((has_shifted | has_widened).any())
