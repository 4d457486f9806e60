"""The interface through which every contender is timed, and hornbeam behind it."""

import contextlib
import functools
import multiprocessing.util
import pickle
import subprocess
import sys

from hornbeam import _core, load, save


class Estimator:
    """Any library with scikit-learn's interface."""

    def __init__(self, name, cls, settings):
        self.name = name
        self.threads, self.dtype = settings["n_jobs"], settings.get("dtype")
        accepted = cls().get_params()
        self.model = cls(
            **{
                k: v
                for k, v in settings.items()
                if k in accepted or k not in ("n_jobs", "random_state", "dtype")
            }
        )

    @property
    def is_threaded(self):
        module = type(self.model).__module__
        is_serial = module.startswith(("sklearn.tree", "sklearn.svm", "sklearn.ensemble._weight"))
        return type(self) is not Estimator or not is_serial

    def prepare(self, X):
        """X as this contender takes it. The conversion is not timed."""
        return X

    def fit(self, X, y, weights):
        """A contender that keeps its own time returns the seconds."""
        self.model.fit(X, y, **{} if weights is None else {"sample_weight": weights})

    def rank(self, X):
        """Scores that are high for the second class, or for outliers."""
        if hasattr(self.model, "predict_proba"):
            return self.model.predict_proba(X)[:, 1]
        return -self.model.score_samples(X)

    def explain(self, X):
        return self.model.shap_values(X)

    def predict(self, X):
        return self.model.predict(X) if hasattr(self.model, "predict") else self.model.transform(X)

    def predict_row(self, row):
        return getattr(self.model, "predict_proba", self.predict)(row)

    def save_and_load(self, path):
        with path.open("wb") as file:
            pickle.dump(self.model, file, pickle.HIGHEST_PROTOCOL)
        with path.open("rb") as file:
            pickle.load(file)

    def saved_bytes(self):
        return len(pickle.dumps(self.model))

    def active(self):
        """A context to hold while this contender is timed."""
        return contextlib.nullcontext()


class Boltzmann(Estimator):
    """Its quality is the mean pseudo-likelihood per feature of some training rows."""

    def fit(self, X, y, weights):
        self.model.fit(X)
        self.rows = X[:5000]

    @property
    def quality(self):
        return self.model.score_samples(self.rows > 0.5).mean() / self.rows.shape[1]


class Hornbeam(Estimator):
    def __init__(self, name, cls, settings, instruction_set=None):
        super().__init__(name, cls, settings)
        self.instruction_set = instruction_set or _core.instruction_set()

    def save_and_load(self, path):
        save(self.model, path)
        load(path)

    @contextlib.contextmanager
    def active(self):
        original = _core.instruction_set()
        _core.use_instruction_set(self.instruction_set)
        yield
        _core.use_instruction_set(original)


class OnCluster(Hornbeam):
    """A worker process for each thread, on loopback. They start outside the timed call."""

    def __init__(self, name, cls, settings, chunk_rows=None):
        super().__init__(name, cls, settings | {"n_jobs": 1})
        self.client, self.chunk_rows = local_cluster(settings["n_jobs"]), chunk_rows

    def fit(self, X, y, weights):
        import dask.array as da

        from hornbeam.dask import fit_forest

        if self.chunk_rows:
            X, y = da.from_array(X, (self.chunk_rows, -1)), da.from_array(y, self.chunk_rows)
        self.model = fit_forest(self.model, X, y, self.client, sample_weight=weights)


@functools.cache
def local_cluster(workers):
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    client = Client(n_workers=workers, threads_per_worker=1, **options)
    multiprocessing.util.Finalize(None, client.shutdown, exitpriority=0)  # atexit does not run here
    return client


class BesideBusyProcess(Hornbeam):
    @contextlib.contextmanager
    def active(self):
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                yield
            finally:
                busy.kill()
