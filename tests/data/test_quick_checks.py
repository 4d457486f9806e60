"""The quick routes for one row and for sparse rows give the results and errors of the others."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hornbeam as hb

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

COLUMNS = 301


def table(dtype, columns=COLUMNS):
    X = np.random.default_rng(0).normal(size=(30, columns)).astype(dtype)
    return X, X[:, 0] - X[:, -1]


def shifted(array, offset):
    """A copy that starts so many bytes into a buffer, between bytes that would read as NaN."""
    room = np.full(offset + array.nbytes + 64, 0xFF, np.uint8)
    copy = room[offset : offset + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tree_finds_an_infinity_anywhere_in_a_wide_row(dtype, instruction_set):
    X, y = table(dtype)
    model = hb.DecisionTreeRegressor().fit(X, y)
    for offset in (0, 3, 8, 40):
        row = shifted(X[:1], offset)
        assert_allclose(model.predict(row), y[:1], rtol=1e-6)
        for column in range(COLUMNS):
            row[0, column] = np.inf if column % 2 else -np.inf
            with pytest.raises(ValueError, match=rf"infinity \(row 0, column {column}\)"):
                model.predict(row)
            row[0, column] = np.finfo(dtype).max
        row[0, 5] = np.nan
        assert np.isfinite(model.predict(row)).all()


@pytest.mark.parametrize("columns", [1, 3, 8, 17, COLUMNS])
def test_one_float32_row_scores_as_it_does_in_a_batch(columns, instruction_set):
    X, _ = table(np.float32, columns)
    model = hb.LogisticRegression().fit(X, X[:, 0] > 0)
    model.coef_ = model.coef_.astype(np.float32)
    for method in (model.decision_function, model.predict_proba, model.predict):
        assert_array_equal(np.concatenate([method(row[np.newaxis]) for row in X]), method(X))
    model.coef_[0, -1], X[0, -1] = 0, np.inf
    with pytest.raises(ValueError, match=rf"infinity \(row 0, column {columns - 1}\)"):
        model.predict(X[:1])


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_sparse_value_is_checked_even_if_its_coefficient_is_zero(outputs, value, name):
    X, y = table(np.float64, 20)
    model = hb.Ridge().fit(X, np.tile(y, (outputs, 1)).T)
    model.coef_[..., 7] = 0
    X = np.tile(X, (200, 1))
    X[[2500, 5999], 7] = value
    with pytest.raises(ValueError, match=rf"{name} \(row 2500, column 7\)"):
        model.predict(sparse.csr_array(X))


@pytest.mark.parametrize("index", [-1, COLUMNS, 2**31 - 1])
def test_a_column_index_out_of_range_is_found_anywhere(index, instruction_set):
    X, y = table(np.float64)
    model, row = hb.Ridge().fit(X, y), sparse.csr_array(X[:1])
    assert_allclose(model.predict(row), model.predict(X[:1]))
    row.has_canonical_format = True
    for place in range(COLUMNS):
        row.indices[place] = index
        with pytest.raises(ValueError, match="column index is out of range"):
            model.predict(row)
        row.indices[place] = place


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbours_copy_and_check_every_piece_of_their_rows(dtype):
    X, y = table(dtype, 5003)
    given = X.copy()
    model = hb.KNeighborsRegressor(1).fit(given, y)
    given[:] = 0
    assert_array_equal(model.kneighbors(X)[0], 0)
    for row, column in ((0, 0), (13, 497), (29, 5002)):
        given = X.copy()
        given[row, column] = np.nan
        with pytest.raises(ValueError, match=rf"NaN \(row {row}, column {column}\)"):
            model.fit(given, y)


def frame():
    X, y = table(np.float64, 3)
    columns = {"a": X[:, 0], "b": X[:, 1].astype(np.float32), "c": (9 * X[:, 2]).astype(int)}
    return pd.DataFrame(columns | {"d": y > 0}), y


@pytest.mark.parametrize("cls", [hb.Ridge, hb.SVR, hb.DecisionTreeRegressor])
def test_a_frame_of_one_row_is_read_as_it_is_in_a_batch(cls):
    X, y = frame()
    model, row = cls().fit(X, y), X[:1]
    assert_allclose([model.predict(X[i : i + 1])[0] for i in range(30)], model.predict(X), 1e-5)
    assert model.predict(row.astype({"c": "category"})) == model.predict(row)
    for changed, message in (
        (row.assign(a=np.inf), "infinity .*'a'"),
        (row.assign(a="1"), "'a' of X"),
        (row.assign(a=pd.Timestamp(0)), "'a' of X"),
        (row.assign(a=pd.Timedelta(1)), "'a' of X"),
        (row[[*"bacd"]], "order"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(changed)


def test_a_boltzmann_machine_keeps_the_dtype_of_a_frame_of_one_row():
    X = frame()[0].astype(np.float32)
    assert hb.BernoulliRBM(2, n_iter=1).fit(X).transform(X[:1]).dtype == np.float32
