"""One fit of an exact booster: from its parameters to the core's rounds, and back."""

import json
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split

from hornbeam import _core
from hornbeam._base.early_stopping import EarlyStopping
from hornbeam._base.progress import logs_losses, progress_bar
from hornbeam._base.threads import thread_count
from hornbeam._boosting.base import MAX_SCORE_STEP, require_same_task
from hornbeam._boosting.exact_start import init_scores, start_model
from hornbeam._boosting.loss_log import LossLog
from hornbeam._boosting.training_data import TrainingData, read_training_data
from hornbeam._data.rows import weighted_rows
from hornbeam._trees.cart import cart_settings
from hornbeam._trees.decision_tree import DecisionTreeRegressor

Monitor = Callable[[int, Any, dict[str, Any]], object]

# The core has half of these losses, and scikit-learn reports the whole.
DOUBLED_LOSSES = ("squared_error", "binomial")

TREE_PARAMETERS = (
    *("max_depth", "max_leaf_nodes", "max_features", "ccp_alpha", "level_penalty"),
    *("min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf", "min_impurity_decrease"),
)


def tree_parameters(model: Any) -> dict[str, Any]:
    return {name: getattr(model, name) for name in TREE_PARAMETERS}


def fit_exact_booster(
    estimator: Any, X: Any, y: Any, sample_weight: Any, monitor: Monitor | None
) -> None:
    with estimator._fitting() as model:
        earlier = estimator if model.warm_start and "_forest" in vars(estimator) else None
        data = read_training_data(model, X, y, sample_weight, earlier and earlier._schema)
        model._random_seed = earlier._random_seed if earlier else model._seed()
        model._loss_name = _name_loss(model, data)
        if earlier:
            _require_more_rounds(model, earlier)
            require_same_task(model, earlier)
        if model.n_iter_no_change is not None:
            _hold_out_validation_rows(model, data)
        _record_tree_parameters(model, earlier)
        Rounds(model, X, data, earlier).run(monitor)


class Rounds:
    """The core's objective and booster, started afresh or where an `earlier` fit ended."""

    def __init__(self, model: Any, X: Any, data: TrainingData, earlier: Any) -> None:
        self._model, self._earlier = model, earlier
        self._threads = thread_count(model.n_jobs)
        self._first = earlier.n_estimators_ if earlier else 0
        self._losses: list[tuple[float, ...]] = []  # by round, as the core returns them
        self._factor = 2 if model._loss_name in DOUBLED_LOSSES else 1
        self._objective = _core.Objective(
            _core.Loss[model._loss_name],
            vars(model).get("alpha", 0),
            len(model.classes_) if model._loss_name == "multinomial" else 1,
            data.y,
            data.weights,
            data.is_held_out.view(np.uint8),
            self._threads,
        )
        rows, columns = int((~data.is_held_out).sum()), model.n_features_in_
        settings = cart_settings(DecisionTreeRegressor(**tree_parameters(model)), rows, columns)
        model.max_features_ = settings.max_features
        self._booster = _core.ExactBooster(
            data.tables[0],
            model._count_categories(),
            self._objective,
            settings,
            model.learning_rate,
            model.subsample,
            MAX_SCORE_STEP / max(model.learning_rate, 1e-100),
            model._random_seed,
            self._threads,
        )
        model._columns_with_gaps = self._booster.columns_with_missing()
        self._start_scores(X, data)

    def _start_scores(self, X: Any, data: TrainingData) -> None:
        model, earlier = self._model, self._earlier
        if earlier:
            model._base_scores = earlier._base_scores
            if "_init_model" in vars(earlier):
                model._init_model = earlier._init_model
            scores = earlier._tree_sum()._ensemble().scores(data.tables[0])
        else:
            start_model(model, X, data, self._objective.base_scores)
            scores = np.tile(model._base_scores, (len(data.y), 1))
        if "_init_model" in vars(model):
            start = init_scores(model, X)
            if start.shape != scores.shape or not np.isfinite(start).all():
                raise ValueError("init must give a finite prediction for each row and class.")
            scores = scores + start
        self._objective.set_scores(np.ascontiguousarray(scores.T), self._threads)

    def run(self, monitor: Monitor | None) -> None:
        """Boost, and give the model its fitted attributes."""
        model, patience = self._model, self._model.n_iter_no_change
        stopping = patience and EarlyStopping(patience, model.tol, "worst_recent")
        log = None
        if logs_losses(model.verbose):
            log = LossLog(model.verbose, self._first, model.n_estimators, model.subsample < 1)
        with progress_bar(model.verbose, model.n_estimators - self._first, "round") as progress:
            for number in range(self._first, model.n_estimators):
                self._losses.append(losses := self._booster.boost(number, self._threads))
                if progress:
                    progress(len(self._losses))
                if log:
                    log.add(number, *(self._factor * loss for loss in losses[:3]))
                if monitor:
                    self._publish()
                    if monitor(number, model, {"raw_predictions": self._objective.scores().T}):
                        break
                # Where the squares of y are out of range, the loss says nothing.
                if (
                    stopping
                    and losses[3] < np.inf
                    and stopping.should_stop(-self._factor * losses[3])
                ):
                    break
        if not np.isfinite(self._objective.scores()).all():
            raise ValueError("Boosting diverged: a prediction is not finite. Lower learning_rate.")
        self._publish()

    def _publish(self) -> None:
        model, earlier = self._model, vars(self._earlier) if self._earlier else {}
        in_bag, out_of_bag, before, _ = self._factor * np.reshape(self._losses, (-1, 4)).T

        def extend(name: str, values: Any) -> None:
            setattr(model, name, np.append(earlier.get(name, np.zeros(self._first)), values))

        forests = [earlier["_forest"]] if earlier else []
        model._forest = _core.Forest.join(
            forests + ([self._booster.forest()] if self._losses else [])
        )
        model._gain_roots = np.hypot(self._booster.gain_roots(), earlier.get("_gain_roots", 0))
        model._derived = {}
        extend("_tree_weights", np.full(len(in_bag) * len(model._base_scores), model.learning_rate))
        extend("train_score_", in_bag)
        if model.subsample < 1:
            extend("oob_scores_", out_of_bag)
            previous = (
                model.oob_scores_[self._first - 1 : -1]
                if earlier
                else [before[0], *out_of_bag[:-1]]
            )
            with np.errstate(invalid="ignore"):
                extend("oob_improvement_", previous - out_of_bag)
        elif "oob_scores_" in earlier:
            extend("oob_scores_", np.zeros_like(in_bag))
            extend("oob_improvement_", np.zeros_like(in_bag))
        if "oob_scores_" in vars(model):
            model.oob_score_ = float(model.oob_scores_[-1])


def _name_loss(model: Any, data: TrainingData) -> str:
    if not is_classifier(model):
        return str(model.loss)
    model.n_classes_ = len(model.classes_)
    if (count := np.count_nonzero(np.bincount(data.y.astype(np.intp), data.weights))) < 2:
        raise ValueError(
            f"y contains {count} class after sample_weight trimmed classes with zero weights, "
            "while a minimum of 2 classes are required."
        )
    if model.loss == "log_loss":
        return "binomial" if model.n_classes_ == 2 else "multinomial"
    if model.n_classes_ > 2:
        raise ValueError(
            "loss='exponential' is only suitable for a binary classification problem, and y has "
            f"{model.n_classes_} classes. Use loss='log_loss'."
        )
    return "exponential"


def _record_tree_parameters(model: Any, earlier: Any) -> None:
    """As JSON: the first tree of each run of trees with the same parameters, and those."""
    fits = json.loads(vars(earlier).get("_tree_settings", "[]")) if earlier else []
    if not fits or fits[-1][1] != tree_parameters(model):
        fits.append([len(earlier._forest) if earlier else 0, tree_parameters(model)])
    model._tree_settings = json.dumps(
        fits, default=lambda value: int(value) if isinstance(value, Integral) else float(value)
    )


def _require_more_rounds(model: Any, earlier: Any) -> None:
    if model.n_estimators < earlier.n_estimators_:
        raise ValueError(
            f"n_estimators={model.n_estimators} must be larger or equal to "
            f"estimators_.shape[0]={earlier.n_estimators_} when warm_start==True"
        )


def _hold_out_validation_rows(model: Any, data: TrainingData) -> None:
    """A seed holds out the same rows as in scikit-learn."""
    rows = weighted_rows(len(data.y), data.weights)
    labels = data.y[rows] if is_classifier(model) else None
    kept, held = train_test_split(
        rows, test_size=model.validation_fraction, random_state=model._random_seed, stratify=labels
    )
    if labels is not None and len(np.unique(data.y[kept])) < len(np.unique(labels)):
        raise ValueError(
            "The training data after the early stopping split is missing some classes. "
            "Lower validation_fraction."
        )
    data.is_held_out[held] = True
