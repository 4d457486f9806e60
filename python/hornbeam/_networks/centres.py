"""k-means, on rows as the core reads them."""

import numpy as np

from hornbeam import _core
from hornbeam._numeric import Rows
from hornbeam._targets import Floats

# The centres only have to cover the data, so a sample and a few rounds do.
ROWS_PER_CENTRE = 100
MAX_ROUNDS = 15


def squared_distances(features: _core.Features, centres: Floats, threads: int) -> Floats:
    """Rows by centres."""
    found = _core.predict_linear(
        features,
        -2 * centres,
        np.einsum("ij,ij->i", centres, centres),
        _core.Output.linear,
        threads,
    )
    found += features.squared_norms(np.arange(len(found), dtype=np.int32), threads)[:, np.newaxis]
    return np.maximum(found, 0, out=found)


def find_centres(
    features: _core.Features,
    rows: Rows,
    shares: Floats,
    count: int,
    random: np.random.RandomState,
    threads: int,
) -> Floats:
    """At most `count`: fewer if there are not that many distinct rows."""
    if len(rows) > ROWS_PER_CENTRE * count:
        rows = random.choice(rows, ROWS_PER_CENTRE * count, p=shares)
        shares = np.ones(len(rows))
    # Merging equal rows makes a weight the same as a repeat, in any order.
    points, places = np.unique(features.read(rows), axis=0, return_inverse=True)
    weights = np.bincount(places.ravel(), shares).astype(float)
    if len(points) <= count:
        return points
    sample = _core.Features((points,), None, None)
    centres, nearest = _seed_centres(points, sample, weights, count, random), None
    for _ in range(MAX_ROUNDS):
        before, nearest = nearest, squared_distances(sample, centres, threads).argmin(axis=1)
        if before is not None and (before == nearest).all():
            break
        totals = np.bincount(nearest, weights, len(centres))
        sums = np.array([np.bincount(nearest, weights * own, len(centres)) for own in points.T]).T
        centres = np.ascontiguousarray(sums[totals > 0] / totals[totals > 0, np.newaxis])
    return centres


def _seed_centres(
    points: Floats,
    sample: _core.Features,
    weights: Floats,
    count: int,
    random: np.random.RandomState,
) -> Floats:
    """k-means++: each is drawn with odds of its squared distance from those before it."""
    picked: list[int] = []
    gaps, odds = np.full(len(points), np.inf), weights
    while len(picked) < count and odds.any():
        picked.append(random.choice(len(points), p=odds / odds.sum()))
        gaps = np.minimum(gaps, squared_distances(sample, points[picked[-1:]], 1)[:, 0])
        gaps[picked[-1]] = 0
        odds = weights * gaps
    return np.asarray(points[picked])
