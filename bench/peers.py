"""The peers that need more than scikit-learn's interface."""

import io
import logging
import math
import pickle
import re
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
from sklearn.base import is_classifier

from bench.estimators import Estimator

WEKA = Path("/usr/share/java/weka.jar")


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


def as_floats(X):
    return np.asarray(X, np.float32, order="C")


class Torch(Estimator):
    """The network that the estimator in `model` describes, with fused Adam."""

    def prepare(self, X):
        return X if hasattr(X, "columns") else as_floats(X)

    def fit(self, X, y, weights):
        import torch

        torch.set_num_threads(self.threads)
        torch.manual_seed(0)
        like = self.model
        self.classifies = is_classifier(like)
        layers = self.build(X, int(y.max()) + 1 if self.classifies else 1)
        # PyTorch's convolutions and pooling are fastest in this layout.
        self.network = torch.nn.Sequential(*layers).to(memory_format=torch.channels_last)
        optimiser = torch.optim.Adam(self.network.parameters(), like.learning_rate_init, fused=True)
        X, y = torch.from_numpy(as_floats(X)), torch.from_numpy(y)
        y = y if self.classifies else y.float()[:, None]
        loss = getattr(torch.nn.functional, "cross_entropy" if self.classifies else "mse_loss")
        weights = None if weights is None else torch.from_numpy(weights).float()
        for _ in range(like.max_iter):
            for rows in torch.randperm(len(X)).split(like.batch_size):
                optimiser.zero_grad()
                with torch.autocast("cpu", torch.bfloat16, enabled=self.dtype == "bfloat16"):
                    outputs = self.network(X[rows]).float()
                if weights is None:
                    loss(outputs, y[rows]).backward()
                else:
                    each = loss(outputs, y[rows], reduction="none").flatten()
                    (each * weights[rows]).mean().backward()
                optimiser.step()

    def build(self, X, classes):
        return dense_layers([X.shape[1], *self.model.hidden_layer_sizes, classes])

    def predict(self, X):
        outputs = self.predict_row(X)
        return outputs.argmax(axis=1) if self.classifies else outputs[:, 0]

    def predict_row(self, row):
        import torch

        with torch.inference_mode():
            outputs = self.network(torch.from_numpy(as_floats(row)))
            return (outputs.softmax(1) if self.classifies else outputs).numpy()

    def saved_bytes(self):
        return len(pickle.dumps(self.network.state_dict()))


class TorchBody(Torch):
    """The convolutional or recurrent network that the hornbeam estimator in `model` describes."""

    def build(self, X, classes):
        from torch import nn

        like = self.model
        if hasattr(like, "cell"):

            class LastState(nn.LSTM):
                def forward(self, steps):
                    return super().forward(steps)[1][0][0]

            return [
                LastState(X.shape[2], like.hidden_size, batch_first=True),
                nn.Linear(like.hidden_size, classes),
            ]
        layers = [nn.Unflatten(1, (1, X.shape[1]))]
        for pair in pairwise([1, *like.channels]):
            layers += [
                nn.Conv2d(*pair, like.kernel_size, padding="same"),
                nn.ReLU(),
                nn.MaxPool2d(2),
            ]
        cells = (X.shape[1] >> len(like.channels)) ** 2 * like.channels[-1]
        return [*layers, nn.Flatten(), *dense_layers([cells, *like.hidden_layer_sizes, classes])]


def dense_layers(sizes):
    from torch import nn

    return [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU())][:-1]


class OnnxRuntime(Estimator):
    """Serves scikit-learn's model, so only its predictions are timed."""

    @classmethod
    def serving(cls, peer, X):
        """For a peer that is already fitted. None if its model does not convert."""
        served = cls("ONNX Runtime", type(peer.model), {"n_jobs": peer.threads})
        served.model = peer.model
        try:
            served.convert(X)
        except Exception:
            return None
        return served

    def fit(self, X, y, weights):
        super().fit(X, y, weights)
        self.convert(X)

    def convert(self, X):
        import onnxruntime
        from skl2onnx import to_onnx

        has_probabilities = hasattr(self.model, "predict_proba")
        graph = to_onnx(
            self.model,
            X[:1],
            options={"zipmap": False} if has_probabilities else None,
            target_opset={"": 21, "ai.onnx.ml": 3},
        )
        self.graph = graph.SerializeToString()
        self.row_output = [graph.graph.output[has_probabilities].name]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = self.threads, 3
        self.session = onnxruntime.InferenceSession(self.graph, options)

    def predict(self, X):
        return self.session.run(["label"], {"X": X})[0]

    def predict_row(self, row):
        return self.session.run(self.row_output, {"X": row})[0]

    def rank(self, X):
        return self.predict_row(X)[:, 1]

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

    def rank(self, X):
        return self.predict_row(X)

    def saved_bytes(self):
        return len(self.forest.serialize())


class Shap(Estimator):
    """Explains scikit-learn's forest with the shap package."""

    def fit(self, X, y, weights):
        import shap

        super().fit(X, y, weights)
        self.explainer = shap.TreeExplainer(self.model)

    def explain(self, X):
        return self.explainer.shap_values(X, check_additivity=False)


class Isotree(Estimator):
    def __init__(self, settings):
        import isotree

        self.name = "isotree"
        self.model = isotree.IsolationForest(
            256,
            settings["n_estimators"],
            ndim=1,
            missing_action="fail",
            nthreads=settings["n_jobs"],
        )

    def fit(self, X, y, weights):
        self.model.fit(X, **{} if weights is None else {"sample_weights": weights})

    def rank(self, X):
        return self.model.predict(X)

    def prepare(self, X):
        if hasattr(X, "dtype") and np.isnan(X.sum()):
            self.model.missing_action = "impute"
        return X


class Weka(Estimator):
    """J48 in a process of its own. Its time is the one that it reports for building the tree."""

    def __init__(self):
        self.name = "Weka J48"

    def fit(self, X, y, weights):
        self.training = X.assign(label=y)
        return float(re.search(r"build model: ([\d.]+)", self._run("-no-cv"))[1])

    def predict(self, X):
        printed = self._run("-p", "0", "-T", test=X.assign(label=0))
        return np.array(re.findall(r"^ *\d+ +\S+ +\d+:(\d+)", printed, re.MULTILINE), int)

    def saved_bytes(self):
        return np.nan

    def _run(self, *options, test=None):
        with tempfile.TemporaryDirectory() as folder:
            files = [
                self._write(part, Path(folder) / f"{i}.arff")
                for i, part in enumerate((self.training, test))
                if part is not None
            ]
            command = [
                "java",
                "-cp",
                WEKA,
                "weka.classifiers.trees.J48",
                "-t",
                files[0],
                *options,
                *files[1:],
            ]
            return subprocess.check_output(command, text=True)

    def _write(self, frame, path):
        frame = frame.astype({"label": self.training["label"].astype("category").dtype})
        lines = ["@relation table"]
        for name, column in frame.items():
            kind = (
                f"{{{','.join(map(str, column.cat.categories))}}}"
                if column.dtype == "category"
                else "numeric"
            )
            lines.append(f"@attribute {name} {kind}")
        path.write_text(
            "\n".join([*lines, "@data", frame.to_csv(index=False, header=False, na_rep="?")])
        )
        return path
