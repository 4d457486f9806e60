"""The metric that the user chose, applied to predictions that are already known."""

from collections.abc import Callable
from typing import Any

from hornbeam._base.slicing import as_given, take_rows
from hornbeam._data.targets import Floats
from hornbeam._evaluation import metrics
from hornbeam._evaluation.folds import Outcome, compute_metrics, read_scoring
from hornbeam._evaluation.trial import Rows, Trial

FROM_PROBABILITIES = frozenset({"roc_auc", "average_precision", "log_loss", "brier"})


class Scoring:
    def __init__(self, model: Any, X: Any, trial: Trial) -> None:
        """`model` is the estimator that is being fitted, and X is as the user gave it."""
        self._model, self._X, self._trial = model, X, trial
        default = "rmse" if trial.classes is None else "log_loss"
        if model.scoring in metrics.TIMES:
            raise ValueError(f"scoring must judge predictions, which {model.scoring!r} does not.")
        ((self.name, self._scorer),) = read_scoring(model.scoring or default, trial).items()
        self.is_loss = self.name == default
        self.sign = 1 if self.name in metrics.LOSSES else -1  # times a score, it gives a cost

    def on(self, rows: Rows) -> Callable[[Floats], float]:
        """Return a function that scores the ensemble's outputs for these rows."""
        trial, model = self._trial, self._model._copy()
        X = self._scorer and take_rows(as_given(model, self._X), rows)
        weights = {} if trial.weights is None else {"sample_weight": trial.weights[rows]}

        def score(outputs: Floats) -> float:
            def known_outputs(asked: Any) -> Floats:
                if asked is not X:
                    raise ValueError("During fit, scoring can only predict the X that it is given.")
                return outputs

            vars(model)["_outputs"] = known_outputs
            if self._scorer:
                return float(self._scorer(model, X, trial.y[rows], **weights))
            probabilities = outputs.T if self.name in FROM_PROBABILITIES else None
            outcome = Outcome({}, model.predict(X), probabilities, True)
            return float(compute_metrics(trial, rows, outcome)[self.name])

        return score
