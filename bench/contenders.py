"""hornbeam and its peers behind one interface. Each gets the same settings and threads."""

import contextlib
import io
import logging
import math
import pickle
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
from sklearn import ensemble, linear_model, neural_network, tree
from sklearn.base import is_classifier

from hornbeam import _core


class Estimator:
    """Any library with scikit-learn's interface."""

    def __init__(self, name, cls, settings):
        self.name = name
        self.threads = settings["n_jobs"]
        accepted = cls().get_params()
        self.model = cls(
            **{
                k: v
                for k, v in settings.items()
                if k in accepted or k not in ("n_jobs", "random_state")
            }
        )

    def fit(self, X, y, weights):
        self.model.fit(X, y, sample_weight=weights)

    def predict(self, X):
        return self.model.predict(X)

    def predict_row(self, row):
        return getattr(self.model, "predict_proba", self.model.predict)(row)

    def saved_bytes(self):
        return len(pickle.dumps(self.model))

    def active(self):
        """A context to hold while this contender is timed."""
        return contextlib.nullcontext()


class Hornbeam(Estimator):
    def __init__(self, name, cls, settings, instruction_set=None):
        super().__init__(name, cls, settings)
        self.instruction_set = instruction_set or _core.instruction_set()

    @contextlib.contextmanager
    def active(self):
        original = _core.instruction_set()
        _core.use_instruction_set(self.instruction_set)
        yield
        _core.use_instruction_set(original)


class BesideBusyProcess(Hornbeam):
    @contextlib.contextmanager
    def active(self):
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                yield
            finally:
                busy.kill()


class Intelex(Estimator):
    asked = False

    def fit(self, X, y, weights):
        if self.asked:
            super().fit(X, y, weights)
            return
        # Its log is the only sign of who did the work, and is too slow to leave on.
        self.asked, log = True, io.StringIO()
        logger = logging.getLogger("sklearnex")
        logger.handlers, logger.propagate = [logging.StreamHandler(log)], False
        logger.setLevel(logging.INFO)
        super().fit(X, y, weights)
        logger.setLevel(logging.WARNING)
        if "fallback" in log.getvalue():
            self.name = "intelex (ran scikit-learn)"


class Torch(Estimator):
    """The network that the scikit-learn classifier in `model` describes, with fused Adam."""

    def fit(self, X, y, weights):
        import torch

        torch.set_num_threads(self.threads)
        torch.manual_seed(0)
        like = self.model
        sizes = [X.shape[1], *like.hidden_layer_sizes, int(y.max()) + 1]
        layers = [
            part for pair in pairwise(sizes) for part in (torch.nn.Linear(*pair), torch.nn.ReLU())
        ]
        self.network = torch.nn.Sequential(*layers[:-1])
        optimiser = torch.optim.Adam(self.network.parameters(), like.learning_rate_init, fused=True)
        X, y = torch.from_numpy(X), torch.from_numpy(y)
        for _ in range(like.max_iter):
            for rows in torch.randperm(len(X)).split(like.batch_size):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(self.network(X[rows]), y[rows]).backward()
                optimiser.step()

    def predict(self, X):
        return self.predict_row(X).argmax(axis=1)

    def predict_row(self, row):
        import torch

        with torch.inference_mode():
            return self.network(torch.from_numpy(row)).softmax(1).numpy()

    def saved_bytes(self):
        return len(pickle.dumps(self.network))


class OnnxRuntime(Estimator):
    """Serves scikit-learn's model, so only its predictions are timed."""

    def fit(self, X, y, weights):
        import onnxruntime
        from skl2onnx import to_onnx

        super().fit(X, y, weights)
        self.graph = to_onnx(self.model, X[:1], options={"zipmap": False}).SerializeToString()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        self.session = onnxruntime.InferenceSession(self.graph, options)

    def predict(self, X):
        return self.session.run(["label"], {"X": X})[0]

    def predict_row(self, row):
        return self.session.run(["probabilities"], {"X": row})[0]

    def saved_bytes(self):
        return len(self.graph)


class Ydf(Estimator):
    """Yggdrasil's forest, told to grow what the scikit-learn estimator in `model` describes."""

    def fit(self, X, y, weights):
        import ydf

        like, columns = self.model, X.shape[1]
        is_forest = hasattr(like, "n_estimators")
        learner = ydf.RandomForestLearner(
            label="y",
            weights=None if weights is None else "w",
            task=ydf.Task.CLASSIFICATION if is_classifier(like) else ydf.Task.REGRESSION,
            num_trees=like.n_estimators if is_forest else 1,
            bootstrap_training_dataset=is_forest and like.bootstrap,
            num_candidate_attributes=math.isqrt(columns) if like.max_features == "sqrt" else -1,
            max_depth=like.max_depth + 1 if like.max_depth else -1,
            min_examples=like.min_samples_leaf,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.threads,
        )
        data = {"x": np.asarray(X), "y": y} | ({} if weights is None else {"w": weights})
        self.forest = learner.train(data, verbose=0)

    def predict(self, X):
        scores = self.predict_row(X)
        if not is_classifier(self.model):
            return scores
        best = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0.5).astype(int)
        return np.array(self.forest.label_classes(), int)[best]

    def predict_row(self, row):
        return self.forest.predict({"x": np.asarray(row)}, num_threads=self.threads)

    def saved_bytes(self):
        return len(self.forest.serialize())


def beside_peers(case, threads):
    """hornbeam first, then every installed peer that has the case's learner."""
    name, settings = case.learner.__name__, {"random_state": 0, "n_jobs": threads, **case.settings}
    module = next(m for m in (ensemble, tree, linear_model, neural_network) if hasattr(m, name))
    reference = getattr(module, name)
    found = [
        Hornbeam("hornbeam", case.learner, settings),
        Estimator("scikit-learn", reference, settings),
    ]
    if find_spec("sklearnex") and module in (ensemble, linear_model):
        accelerated = import_module(module.__name__.replace("sklearn", "sklearnex"))
        if hasattr(accelerated, name):
            found.append(Intelex("intelex", getattr(accelerated, name), settings))
    if find_spec("torch") and module is neural_network and "batch_size" in settings:
        found.append(Torch("PyTorch", reference, settings))
    if find_spec("ydf") and module in (ensemble, tree):
        found.append(Ydf("YDF", reference, settings))
    if find_spec("onnxruntime") and "fit" not in case.jobs:
        found.append(OnnxRuntime("ONNX Runtime", reference, settings))
    return found


def own_variants(case, threads):
    """hornbeam as it comes, on one thread, and on each narrower instruction set."""
    settings = {"random_state": 0, "n_jobs": threads, **case.settings}
    best = _core.instruction_set()
    narrower = reversed(_core.instruction_sets()[: _core.instruction_sets().index(best)])
    return [
        Hornbeam(f"{best}, {threads} threads", case.learner, settings),
        Hornbeam(f"{best}, 1 thread", case.learner, settings | {"n_jobs": 1}),
        *(
            Hornbeam(f"{name}, {threads} threads", case.learner, settings, name)
            for name in narrower
        ),
    ]


def idle_and_busy(case, threads):
    """hornbeam with the machine to itself, and beside one process that never sleeps."""
    settings = {"random_state": 0, "n_jobs": threads, **case.settings}
    return [
        Hornbeam("idle machine", case.learner, settings),
        BesideBusyProcess("one busy process", case.learner, settings),
    ]
