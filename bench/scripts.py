"""What a training script pays besides its fits: a search over many small models, and the import."""

import subprocess
import sys
from importlib.util import find_spec

from sklearn.model_selection import GridSearchCV

from bench.contenders import beside_peers
from bench.estimators import Estimator

GRIDS = {
    "RandomForestClassifier": {"max_depth": [2, 4, 8, None], "min_samples_leaf": [1, 3, 9]},
    "LogisticRegression": {"C": [10 ** (power / 4) for power in range(-12, 12)]},
    "SVC": {"C": [0.3, 1, 3, 10], "gamma": [0.003, 0.01, 0.03]},
}


def in_grid_search(case, threads):
    """The search has the threads, and each library's `n_jobs` is left at its default."""
    searches = []
    for contender in beside_peers(case, None):
        search = Estimator(contender.name, type(contender.model), {"n_jobs": None})
        search.model = GridSearchCV(contender.model, GRIDS[case.learner.__name__], n_jobs=threads)
        searches.append(search)
    return searches


class Import(Estimator):
    """Its time is what one import adds to that of scikit-learn's ensembles, in a new process."""

    quality = float("nan")

    def __init__(self, name, module):
        self.name, self.module, self.model = name, module, None

    def fit(self, X, y, weights):
        script = (
            "import time, sklearn.ensemble; start = time.perf_counter(); "
            f"import {self.module}; print(time.perf_counter() - start)"
        )
        return float(subprocess.check_output([sys.executable, "-c", script]))


def imports(case, threads):
    peers = [Import("intelex", "sklearnex.ensemble")] if find_spec("sklearnex") else []
    return [Import("hornbeam", "hornbeam"), *peers]
