"""The core's log loss and Gram matrix against NumPy, in every layout."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special

from hornbeam import LogisticRegression, _core
from hornbeam._base.numeric import view
from hornbeam._data.input import table_of_matrix

LAYOUTS = [np.asarray, np.asfortranarray, sparse.csr_array, lambda X: np.repeat(X, 2, axis=0)[::2]]


@given(
    shape=st.sampled_from([(1, 1), (7, 3), (500, 1), (261, 17), (45, 150), (3000, 70)]),
    outputs=st.sampled_from([1, 3, 8, 21]),
    dtype=st.sampled_from([np.float32, np.float64]),
    hold=st.sampled_from(LAYOUTS),
    single=st.booleans(),
    skips_rows=st.booleans(),
)
def test_the_loss_and_its_gradient(shape, outputs, dtype, hold, single, skips_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape).astype(dtype)
    rows = np.arange(0, len(X), 1 + skips_rows, dtype=np.int32)
    if skips_rows and hold is not sparse.csr_array:
        X[1::2] = np.nan  # must not be read, even as padding
    labels = rng.integers(0, max(outputs, 2), len(rows), np.int32)
    fractions = rng.dirichlet(np.ones(len(rows)))
    centres, factors = rng.uniform(-1, 1, (2, shape[1]))
    model = rng.normal(size=(shape[1] + 1, outputs)) / np.sqrt(shape[1])

    design = np.column_stack([(X[rows] - centres) * factors, np.ones(len(rows))])
    scores = np.pad(design @ model, ((0, 0), (int(outputs == 1), 0)))
    logs, targets = special.log_softmax(scores, axis=1), np.eye(scores.shape[1])[labels]
    gradient = design.T * fractions @ (np.exp(logs) - targets)[:, -outputs:]
    expected = np.append(gradient, -fractions @ (logs * targets).sum(axis=1))

    features = view(table_of_matrix(hold(X)))
    loss = _core.LogLoss(features, centres, factors, rows, labels, fractions, outputs, single)
    found, rounding = loss.evaluate(model.ravel(), 1), 1e-5 if single else 1e-13
    np.testing.assert_allclose(found, expected, atol=rounding)
    np.testing.assert_array_equal(found, loss.evaluate(model.ravel(), 3))
    probabilities = loss.probabilities(model.ravel(), 2).reshape(-1, outputs)
    np.testing.assert_allclose(probabilities, np.exp(logs)[:, -outputs:], atol=rounding)


def test_a_label_or_model_that_does_not_fit_is_refused():
    features, rows = view(table_of_matrix(np.eye(3))), np.arange(3, dtype=np.int32)
    with pytest.raises(ValueError, match="label is out of range"):
        _core.LogLoss(features, None, None, rows, rows, np.ones(3), 1, False)
    with pytest.raises(ValueError, match="do not match"):
        _core.LogLoss(features, None, None, rows, rows, np.ones(3), 3, False).evaluate(
            np.ones(4), 1
        )


@pytest.mark.parametrize("offset", [0, 2.5, 1000])
@pytest.mark.parametrize("classes", [2, 4])
def test_float32_columns_reach_the_optimum_whether_or_not_they_are_centred(offset, classes):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(2000, 20)) + offset).astype(np.float32)
    y = (X[:, :classes] + rng.normal(size=(2000, classes))).argmax(axis=1)
    exact = LogisticRegression(tol=1e-7).fit(X.astype(float) - offset, y)
    model = LogisticRegression().fit(X, y)
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=1e-3)
    np.testing.assert_array_equal(model.coef_, LogisticRegression().fit(X.copy("F"), y).coef_)


def test_float32_products_of_many_rows_keep_their_digits():
    X = np.tile(np.array([[0.1], [0.7], [1.3]], np.float32), (400_000, 1))
    gram = view(table_of_matrix(X)).gram(np.arange(len(X), dtype=np.int32), None, True, 2)
    assert gram[0] == pytest.approx(np.square(X, dtype=float).sum(), rel=2e-6)
