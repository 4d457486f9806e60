"""Running moments that forget a few batches whose values are far wider than all the others.

Besides the moments of all rows, each column has those of its *bulk*: the batches that together are
much narrower than the whole. Once the bulk is most of the stream, it replaces the whole. Moments
that simply decayed would follow a stream in time order, and lose the range that it has covered.
Here a trend or a cycle leaves no narrow majority, so nothing of it is forgotten.
"""

from typing import NamedTuple

import numpy as np

from hornbeam._data.scaling import Flags, RunningMoments
from hornbeam._data.targets import Floats

# The bulk's deviation is under the whole's divided by this.
NARROWNESS = 5
# It must outweigh the other rows by this factor. That grows with each *burst* after the first, a
# batch that widens the whole by NARROWNESS, so that bursts which keep coming back are believed.
MAJORITY = 3
# A scale that is too wide ruins a target, but only slows the learning of a column.
TARGET_GROWTH = 8.0
COLUMN_GROWTH = 1e9

# The stored form has the bulk's moments, and then the number of bursts.
BULK_FIELDS = len(RunningMoments._fields) + 1


class Tracked(NamedTuple):
    moments: RunningMoments
    bulk: Floats
    forgot: Flags  # the columns whose moments have just become their bulk's


def track(
    earlier: RunningMoments,
    stored: Floats | None,
    batch: RunningMoments,
    repeats: int,
    may_forget: bool,
    growth: float,
) -> Tracked:
    """Take in a batch that counts `repeats` times. At first there is no `stored` bulk."""
    batch = batch._replace(weights=batch.weights * repeats)
    bulk, bursts = earlier, np.zeros(len(batch.weights))
    if stored is not None:
        bulk, bursts = RunningMoments(*stored[:-1]), stored[-1]
    whole, joined = earlier.merged(batch), bulk.merged(batch)
    limit = whole.deviations / NARROWNESS
    is_burst, belongs = earlier.deviations < limit, joined.deviations < limit
    endures = (bulk.deviations < limit) & (2 * bulk.weights >= whole.weights)
    following = np.where(endures, bulk, batch)
    following = np.where(belongs, joined, np.where(is_burst, earlier, following))
    bursts = bursts + (is_burst & (earlier.deviations > 0) & may_forget)

    majority = MAJORITY * growth ** np.clip(bursts - 1, 0, 20)
    forgot = belongs & (joined.weights >= majority * (whole.weights - joined.weights))
    forgot &= (joined.deviations > 0) & (whole.binary == 0) & may_forget
    if forgot.any():
        # The bulk may hold a stray wide row. With less weight, it is soon outnumbered in its turn.
        following[0, forgot] /= MAJORITY + 1
        whole = RunningMoments(*np.where(forgot, following, whole))
    return Tracked(whole, np.vstack([following, bursts]), forgot)
