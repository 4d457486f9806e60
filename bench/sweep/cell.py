"""One learner on one shape: hornbeam in each mode, and its peers on one thread and on all."""

import gc
import json
import statistics
import sys
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import r2_score
from threadpoolctl import ThreadpoolController

from bench.cases import Case
from bench.contenders import beside_peers
from bench.estimators import Estimator, Hornbeam
from bench.measure import HOPELESS, wait_until_idle, with_peak_memory
from bench.peers import OnnxRuntime
from bench.streams import RIVER_MODELS, RiverInBatches
from bench.sweep.learners import LEARNERS
from bench.sweep.shapes import SHAPES, WITH_ONE_ROW
from bench.sweep.stand_ins import STAND_INS
from hornbeam import SVC, LinearRegression, Ridge, _core

RESULTS = Path("build/sweep.json")
JOBS = ("fit", "predict", "one row")
MAX_RUNS = 25
SECONDS_PER_JOB = 0.02
# A call that takes this long is run once: the first if another peer is far quicker.
SLOW, VERY_SLOW = 0.05, 1


def median_time(call, first=None, to_beat=np.inf):
    """`call` takes the number of the run. `first` is the time of a run already made."""
    runs = [] if first is None else [first]
    while not runs or (
        runs[0] < min(VERY_SLOW, max(SLOW, HOPELESS * to_beat))
        and (len(runs) < 3 or (len(runs) < MAX_RUNS and sum(runs) < SECONDS_PER_JOB))
    ):
        runs.append(time_once(call, len(runs)))
    return statistics.median(runs)


def time_once(call, run=0):
    start = time.perf_counter()
    call(run)
    return time.perf_counter() - start


def rows_of(X, start, stop):
    """In the layout of the whole."""
    part = X[start:stop]
    return np.array(part, order="K") if isinstance(part, np.ndarray) else part


class Cell:
    def __init__(self, learner, shape_name, shape):
        self.learner, self.settings = learner, learner.settings_on(shape_name)
        self.jobs = JOBS if shape_name in WITH_ONE_ROW else JOBS[:2]
        X = learner.convert(shape.X) if learner.convert else shape.X
        y = shape.targets if is_regressor(learner.cls()) else shape.labels
        split = shape.training_rows
        training = min(split, learner.max_rows or split)
        end = split + (learner.max_rows or len(y))
        self.X, self.X_test = rows_of(X, 0, training), rows_of(X, split, end)
        self.y, self.y_test = y[:training], y[split:end]
        self.weights = None if shape.weights is None else shape.weights[:training]
        self.libraries = ThreadpoolController()

    def peers(self, threads):
        cls = self.learner.cls
        if cls.__name__ in RIVER_MODELS:
            return [RiverInBatches(cls)] if find_spec("river") else []
        if stand_in := STAND_INS.get(cls.__name__):
            return [Estimator("a stand-in", lambda: stand_in(self.settings), {"n_jobs": threads})]
        name = "Multinomial" if issparse(self.X) else "Gaussian"  # it picks the naive Bayes
        case = Case(name, learner=cls, settings=self.settings, suits_ydf=not issparse(self.X))
        peers = beside_peers(case, threads)[:0:-1]  # scikit-learn last: it is most often hopeless
        if cls in (LinearRegression, Ridge) and self.X.shape[1] >= 10_000:
            return peers[-1:]  # intelex would factorise a matrix of columns by columns, for minutes
        return peers

    def run(self, contender, to_beat, with_memory=False):
        """The seconds of each job, and the peak memory of the first fit."""
        X, X_test = contender.prepare(self.X), contender.prepare(self.X_test)

        def fit(run):
            contender.fit(X, self.y, self.weights)

        wait_until_idle()
        with contender.active():
            measure = with_peak_memory if with_memory else lambda work: (work(), np.nan)
            first, peak = measure(lambda: time_once(fit))
            seconds = {"fit": median_time(fit, first, to_beat.get("fit", np.inf))}
            return seconds | self.run_fitted(contender, X_test, to_beat), peak

    def run_fitted(self, contender, X_test, to_beat, jobs=None):
        rows = [rows_of(X_test, i, i + 1) for i in range(MAX_RUNS)]
        if hasattr(X_test, "columns") and self.learner.cls.__name__ in RIVER_MODELS:
            rows = [row.iloc[0].to_dict() for row in rows]  # as River gets them
        calls = {
            "predict": lambda run: contender.predict(X_test),
            "one row": lambda run: contender.predict_row(rows[run]),
        }
        return {
            job: median_time(calls[job], None, to_beat.get(job, np.inf))
            for job in jobs or self.jobs[1:]
        }

    def quality(self, contender):
        model = self.learner.cls()
        if not (is_classifier(model) or is_regressor(model)):
            return np.nan
        predicted = contender.predict(contender.prepare(self.X_test))
        if is_classifier(model):
            return float(np.mean(predicted == self.y_test))
        return r2_score(self.y_test, predicted)

    def time_hornbeam(self, threads):
        modes = {"all threads": (threads, None), "one thread": (1, None)}
        if _core.instruction_set() == "avx512":
            modes["AVX2"] = threads, "avx2"
        result = {"seconds": {}}
        for mode, (n_jobs, instruction_set) in modes.items():
            settings = {"random_state": 0, "n_jobs": n_jobs, **self.settings}
            ours = Hornbeam("hornbeam", self.learner.cls, settings, instruction_set)
            is_first = not result["seconds"]
            result["seconds"][mode], peak = self.run(ours, {}, is_first)
            if is_first:
                result |= {"quality": self.quality(ours), "peak": peak}
        return result

    def time_peers(self, threads):
        """By threads and job, the fastest peer's name and seconds. It may use fewer threads."""
        fastest, qualities, peaks, fitted = {}, [], {}, {}

        def note(name, seconds):
            for job, taken in seconds.items():
                if taken < fastest.get(job, ("", np.inf))[1]:
                    fastest[job] = name, taken

        def to_beat():
            return {job: seconds for job, (_, seconds) in fastest.items()}

        result = {"fastest": {}}
        for mode, n_jobs in (("one thread", 1), ("all threads", threads)):
            with self.libraries.limit(limits=n_jobs):
                for peer in self.peers(n_jobs):
                    if fitted.get(name := peer.name) is False or (
                        n_jobs > 1 and not peer.is_threaded
                    ):
                        continue
                    try:
                        seconds, peak = self.run(peer, to_beat(), name not in fitted)
                    except Exception:  # it does not take this input
                        fitted[name] = False
                        continue
                    note(peer.name, seconds)
                    if name not in fitted:
                        qualities.append(self.quality(peer))
                        peaks[peer.name], fitted[name] = peak, peer
                if n_jobs == 1 and (served := self.served(fitted.get("scikit-learn"))):
                    note(served.name, self.run_fitted(served, self.X_test, {}, ["one row"]))
            result["fastest"][mode] = dict(fastest)
        if not fastest:
            return None
        return result | {"quality": max(qualities), "peak": peaks.get(fastest["fit"][0], np.nan)}

    def served(self, peer):
        """scikit-learn's model in ONNX Runtime, if it converts."""
        is_plain = isinstance(self.X, np.ndarray) and self.X.dtype == np.float32
        if self.learner.cls is SVC and self.y.max() > 20:  # the converter would take minutes
            return None
        if peer and is_plain and "one row" in self.jobs and find_spec("onnxruntime"):
            return OnnxRuntime.serving(peer, self.X)
        return None


def ratio(cell, job, mode):
    """None if it was not measured."""
    peers, seconds = cell["peers"], cell["hornbeam"]["seconds"].get(mode, {})
    if not peers or job not in seconds:
        return None
    return peers["fastest"].get(mode, peers["fastest"]["all threads"])[job][1] / seconds[job]


def read_results():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def measure_shape(shape_name, names, threads, keeps_peers):
    warnings.simplefilter("ignore")
    shape, results = SHAPES[shape_name](), read_results()
    RESULTS.parent.mkdir(exist_ok=True)
    for name in names:
        gc.freeze()  # or each collection would walk through all the peers' modules
        key, cell = f"{name}/{shape_name}", Cell(LEARNERS[name], shape_name, shape)
        is_kept = keeps_peers and key in results
        peers = results[key]["peers"] if is_kept else cell.time_peers(threads)
        results[key] = {"hornbeam": cell.time_hornbeam(threads), "peers": peers}
        RESULTS.write_text(json.dumps(results))
        ratios = filter(None, (ratio(results[key], job, "all threads") for job in JOBS))
        print(f"{key}:", *(f"{speedup:.1f}x" for speedup in ratios), file=sys.stderr)
