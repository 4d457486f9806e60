"""Integers that float64 cannot tell apart are refused by the learners that would round them."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline

import hornbeam as hb

pytestmark = pytest.mark.filterwarnings("ignore:.*Maximum iterations")

ORIGIN = 1_700_000_000_000_000_000
STEP = np.arange(200)
LABELS = STEP >= 100
X = np.c_[STEP % 2, ORIGIN + STEP]
FRAME = pd.DataFrame({"flag": STEP % 2 / 2, "time": ORIGIN + STEP})
LEARNERS = [
    hb.LogisticRegression,
    hb.MLPClassifier,
    hb.LinearRegression,
]
HOLDERS = {
    "array": X,
    "negative": -X,
    "unsigned": X.astype(np.uint64) + np.array([0, 2**63], np.uint64),
    "list": X.tolist(),
    "sparse": csr_array(X),
    "frame": FRAME,
    "nullable": FRAME.astype({"time": "Int64"}),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("cls", LEARNERS)
def test_a_column_that_rounding_destroys_is_refused(cls, holder):
    with pytest.raises(ValueError, match=r"Column (1|'time') of X .* float64 .*NumericEncoder"):
        cls().fit(HOLDERS[holder], LABELS)


@pytest.mark.parametrize("given", [X, FRAME])
@pytest.mark.parametrize("cls", LEARNERS[:2])
def test_the_encoder_keeps_it(cls, given):
    model = make_pipeline(hb.NumericEncoder(), cls(random_state=0))
    assert model.fit(given, LABELS).score(given, LABELS) > 0.97


@pytest.mark.parametrize("cls", LEARNERS[:2])
@pytest.mark.parametrize("steps", [STEP * 1001, STEP * 10**9, LABELS * 4096])
def test_columns_that_survive_rounding_are_learned(cls, steps):
    given = ORIGIN + np.c_[steps, 0 * STEP]
    assert cls(random_state=0).fit(given, LABELS).score(given, LABELS) > 0.97
