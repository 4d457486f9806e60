"""Model files hold whichever of scikit-learn's estimators have plain data for their state."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn import ensemble, feature_selection, impute, model_selection, multiclass, preprocessing
from sklearn.base import clone
from sklearn.cluster import HDBSCAN, FeatureAgglomeration, KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import hornbeam as hb
from helpers import reopened, table

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

TREE = hb.DecisionTreeClassifier(max_depth=3, random_state=0)
MEMBERS = [("tree", TREE), ("linear", hb.LogisticRegression()), ("bayes", GaussianNB())]
# Each leaves a parameter out of some candidates, which masks it in `cv_results_`.
GRID = [{"max_depth": [1, 2]}, {"criterion": ["entropy"], "ccp_alpha": [0.1]}]
SCORES = {"f2": make_scorer(fbeta_score, beta=2), "auc": "roc_auc"}
DISTRIBUTIONS = {"ccp_alpha": stats.loguniform(1e-3, b=0.1), "max_depth": stats.randint(1, 4)}
STEPS = [
    PCA(2),
    TruncatedSVD(2, random_state=0),
    KMeans(3, n_init=1, random_state=0),
    FeatureAgglomeration(),
    Nystroem(n_components=5, random_state=0),
    # It is experimental before scikit-learn 1.10.
    *([impute.IterativeImputer(tol=1e9)] if "IterativeImputer" in vars(impute) else []),
    preprocessing.SplineTransformer(),
    preprocessing.SplineTransformer(extrapolation="periodic"),
    preprocessing.FunctionTransformer(np.tanh),
    feature_selection.SelectKBest(feature_selection.f_classif, k=2),
    feature_selection.SelectFromModel(TREE),
    feature_selection.RFECV(TREE, cv=2),
    feature_selection.SequentialFeatureSelector(TREE, n_features_to_select=1, cv=2),
]
MODELS = [
    *(make_pipeline(step, TREE) for step in STEPS),
    ensemble.StackingClassifier(MEMBERS, hb.LogisticRegression(), cv=2),
    ensemble.StackingRegressor([("linear", hb.LinearRegression())], RidgeCV(), cv=2),
    ensemble.VotingClassifier(MEMBERS, voting="soft"),
    multiclass.OneVsRestClassifier(TREE),
    hb.BaggingClassifier(LinearDiscriminantAnalysis(), 3, random_state=0),
    TransformedTargetRegressor(hb.LinearRegression(), func=np.log1p, inverse_func=np.expm1),
    GaussianProcessRegressor(optimizer=None),
    model_selection.GridSearchCV(TREE, GRID, cv=2),
    model_selection.GridSearchCV(TREE, GRID, cv=2, scoring=SCORES, refit="f2"),
    model_selection.RandomizedSearchCV(TREE, DISTRIBUTIONS, n_iter=2, cv=2, random_state=0),
    model_selection.HalvingGridSearchCV(TREE, GRID, cv=2, random_state=0),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_copy_predicts_refits_and_saves_as_the_original(model, path):
    X, y = table(80, classes=2)
    model = clone(model).fit(X, y)
    copy = reopened(model, path)
    saved = path.read_bytes()
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    expected = getattr(model, method)(X + 0.1)
    np.testing.assert_allclose(getattr(copy, method)(X + 0.1), expected, atol=1e-12)
    assert copy.score(X, y) == pytest.approx(model.score(X, y))
    hb.save(copy, path)
    assert path.read_bytes() == saved
    np.testing.assert_allclose(getattr(clone(copy).fit(X, y), method)(X + 0.1), expected)


def test_a_search_keeps_its_results_but_not_what_their_masks_hide(path):
    search = model_selection.GridSearchCV(TREE, GRID, cv=2).fit(*table(60))
    results = reopened(search, path).cv_results_
    assert results["params"] == search.cv_results_["params"]
    assert results["param_max_depth"].tolist() == [1, 2, None]
    assert results["param_criterion"].tolist() == [None, None, "entropy"]
    saved = path.read_bytes()
    search.cv_results_["param_max_depth"].data[2] = 77
    hb.save(search, path)
    assert path.read_bytes() == saved


def test_an_array_of_records_survives(path):
    model = HDBSCAN(copy=True).fit(table(60)[0])
    labels = reopened(model, path).dbscan_clustering(1.5)
    np.testing.assert_array_equal(labels, model.dbscan_clustering(1.5))


def test_a_text_model_is_the_same_file_in_every_process(path):
    program = """
import sys, hornbeam as hb
from sklearn.feature_extraction.text import TfidfVectorizer
hb.save(TfidfVectorizer(stop_words="english").fit(["a red oak", "the old elm"]), sys.argv[1])
"""
    subprocess.run([sys.executable, "-c", program, path], check=True)
    saved, copy = path.read_bytes(), hb.load(path)
    model = TfidfVectorizer(stop_words="english").fit(["a red oak", "the old elm"])
    assert (copy.transform(["the red elm"]) != model.transform(["the red elm"])).nnz == 0
    hb.save(model, path)
    assert path.read_bytes() == saved


def test_a_replaced_method_is_refused_when_saving(path):
    model = PCA()
    model.transform = np.exp
    with pytest.raises(TypeError, match=r"PCA\.transform replaces a method"):
        hb.save(model, path)
