"""The scores by which a histogram booster stops early."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from hornbeam import _core
from hornbeam._base.slicing import take_rows
from hornbeam._boosting.training_data import TrainingData
from hornbeam._data.rows import Rows, sample_of
from hornbeam._data.targets import Floats

# A scorer sees at most this many of the training rows.
MAX_SCORED_ROWS = 10_000


class ScoredRows(NamedTuple):
    rows: Rows
    X: Any
    y: Any
    options: dict[str, Floats]


class ScorerMonitor:
    """Calls `scoring` with a model that already knows its raw predictions for the rows given."""

    def __init__(self, model: Any, data: TrainingData, X: Any, X_val: Any) -> None:
        self._model, self._scorer = model, check_scoring(model, model.scoring)
        rows = np.arange(len(data.y), dtype=np.int32)
        training, held = sample_of(rows[~data.is_held_out], MAX_SCORED_ROWS), rows[data.is_held_out]
        self._parts = [self._gather(data, training, take_rows(X, training))]
        if len(held):
            self._parts += [
                self._gather(data, held, take_rows(X, held) if X_val is None else X_val)
            ]

    def _gather(self, data: TrainingData, rows: Rows, X: Any) -> ScoredRows:
        y = data.y[rows]
        labels = self._model.classes_[y.astype(np.intp)] if is_classifier(self._model) else y
        options = {} if data.weights is None else {"sample_weight": data.weights[rows]}
        return ScoredRows(rows, X, labels, options)

    def scores(self, objective: _core.Objective) -> list[float]:
        """On the training rows, and then on the validation rows if there are any."""
        raw, model = objective.scores().T, self._model._copy()

        def known_scores(X: Any) -> Floats:
            for part in self._parts:
                if X is part.X:
                    return np.ascontiguousarray(raw[part.rows])
            raise ValueError("During fit, scoring can only predict the X that it is given.")

        vars(model).update(_scores=known_scores, _forest=None)
        return [float(self._scorer(model, p.X, p.y, **p.options)) for p in self._parts]
