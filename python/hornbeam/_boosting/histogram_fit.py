"""One fit of a histogram booster: from its parameters to the core's rounds, and back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from hornbeam import _core
from hornbeam._base.early_stopping import EarlyStopping
from hornbeam._base.progress import progress_bar
from hornbeam._base.sampling import INT32_MAX
from hornbeam._base.sklearn_private import describe_loss_object
from hornbeam._base.threads import thread_count
from hornbeam._boosting.base import LINK_OF_LOSS, MAX_SCORE_STEP, require_same_task
from hornbeam._boosting.constraints import read_interaction_cst
from hornbeam._boosting.custom_loss import CustomLoss
from hornbeam._boosting.monitor import ScorerMonitor
from hornbeam._boosting.training_data import (
    AUTO_STOPPING_ROWS,
    TrainingData,
    hold_out_validation_rows,
    read_training_data,
    with_validation_table,
)
from hornbeam._trees.monotonic import read_monotonic_cst

# The least hessian of a leaf, as in scikit-learn. It shrinks with tiny weights or Poisson targets.
MIN_HESSIAN = 1e-3

# Training has diverged if its mean absolute error grows by this factor.
DIVERGENCE = 10


class Loss(NamedTuple):
    name: str | None  # as the parameter `loss` takes it
    quantile: float | None = None
    function: Callable[..., Any] | None = None  # the user's, in place of a name


def _read_loss(model: Any) -> Loss:
    if not callable(model.loss):
        return Loss(model.loss, vars(model).get("quantile"))
    if (described := describe_loss_object(model.loss)) is None:
        return Loss(None, function=model.loss)
    if described[0] is None or (described[0] == "log_loss") != is_classifier(model):
        raise ValueError(
            f"{type(model).__name__} does not take a {type(model.loss).__name__}. Pass a function "
            "of y and the raw predictions that returns gradients and hessians."
        )
    return Loss(*described)


def fit_histogram_booster(
    estimator: Any, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any, weights_val: Any
) -> None:
    with estimator._fitting() as model:
        earlier = estimator if model.warm_start and "_forest" in vars(estimator) else None
        data = read_training_data(model, X, y, sample_weight, earlier and earlier._schema)
        model._random_seed = earlier._random_seed if earlier else model._seed()
        has_table = not (X_val is y_val is weights_val is None)
        is_auto = model.early_stopping == "auto"
        model.do_early_stopping_ = bool(
            has_table or len(data.y) > AUTO_STOPPING_ROWS if is_auto else model.early_stopping
        )
        if has_table:
            data = with_validation_table(model, data, X_val, y_val, weights_val)
        loss = _read_loss(model)
        model._loss_name = _name_loss(model, loss, data)
        if loss.function and model.do_early_stopping_ and model.scoring == "loss":
            model.do_early_stopping_ = _can_stop_by_custom_loss(
                model, data, is_auto and not has_table
            )
        if model.do_early_stopping_ and not has_table and model.validation_fraction is not None:
            hold_out_validation_rows(model, data, model._random_seed)
        rounds = Rounds(model, loss, data, earlier)
        has_scorer = model.do_early_stopping_ and model.scoring != "loss"
        rounds.run(ScorerMonitor(model, data, X, X_val) if has_scorer else None)


class Rounds:
    """The core's objective and booster, started afresh or where an `earlier` fit ended."""

    def __init__(self, model: Any, loss: Loss, data: TrainingData, earlier: Any) -> None:
        self._model, self._data, self._earlier = model, data, earlier
        self._threads = thread_count(model.n_jobs)
        self._has_validation = data.is_held_out.any()
        self._objective = _core.Objective(
            _core.Loss[model._loss_name],
            loss.quantile or 0,
            len(model.classes_) if model._loss_name == "multinomial" else 1,
            data.y,
            data.weights,
            data.is_held_out.view(np.uint8),
            self._threads,
        )
        self._custom = CustomLoss(loss.function, data) if loss.function else None
        self._start_scores()
        self._booster = _core.HistogramBooster(
            data.tables,
            model._count_categories(),
            self._objective,
            _settings(model, data),
            self._threads,
        )

    def _start_scores(self) -> None:
        model, earlier = self._model, self._earlier
        model._base_scores = self._objective.base_scores
        if earlier:
            if model.max_iter < earlier.n_iter_:
                raise ValueError(
                    f"max_iter={model.max_iter} must be larger than or equal to "
                    f"n_iter_={earlier.n_iter_} when warm_start==True"
                )
            require_same_task(model, earlier)
            model._base_scores = earlier._base_scores
            scores = np.vstack([earlier._ensemble().scores(part) for part in self._data.tables])
            self._objective.set_scores(np.ascontiguousarray(scores.T), self._threads)
        elif self._custom and not is_classifier(model):
            model._base_scores = np.array([base := self._custom.best_constant()])
            self._objective.set_scores(np.full((1, len(self._data.y)), base), self._threads)
        if self._custom:
            self._custom.update(self._objective)

    def run(self, monitor: ScorerMonitor | None) -> None:
        """Boost, and give the model its fitted attributes."""
        model, earlier = self._model, self._earlier
        first = earlier.n_iter_ if earlier else 0
        history = self._start_history(monitor)
        stopping = self._start_stopping(history, monitor)
        error_at_start = self._mean_error()
        with progress_bar(model.verbose, model.max_iter - first, "round") as progress:
            for number in range(first, model.max_iter):
                self._booster.boost(number, self._threads)
                if self._custom:
                    self._custom.update(self._objective)
                if progress:
                    progress(number + 1 - first)
                if stopping:
                    history.append(self._scores(monitor))
                    if stopping.should_stop(history[-1][-1]):
                        break
        if error_at_start > 0 and not self._mean_error() <= DIVERGENCE * error_at_start:
            raise ValueError(
                "Boosting diverged: it ended far worse than it began. Lower learning_rate, or "
                "set max_delta_step."
            )
        forests = [earlier._forest] if earlier else []
        forests += [self._booster.forest()] if model.max_iter > first else []
        model._forest = _core.Forest.join(forests)
        model._gain_roots = np.hypot(
            self._booster.gain_roots(), earlier._gain_roots if earlier else 0
        )
        model.train_score_ = np.array([scores[0] for scores in history])
        model.validation_score_ = np.array([scores[1] for scores in history if len(scores) > 1])

    def _start_history(self, monitor: ScorerMonitor | None) -> list[list[float]]:
        if not self._model.do_early_stopping_:
            return []
        scores, earlier = self._scores(monitor), self._earlier
        if not earlier or len(earlier.train_score_) == 0:
            return [scores]
        kept = (earlier.train_score_, earlier.validation_score_)[: len(scores)]
        return [list(row) for row in zip(*kept, strict=False)] or [scores]

    def _start_stopping(
        self, history: list[list[float]], monitor: ScorerMonitor | None
    ) -> EarlyStopping | None:
        model = self._model
        if not history or np.isinf(first := history[0][-1]):  # the squares of y are out of range
            return None
        # A loss in tiny units could never improve by `tol`.
        unit = 1 if is_classifier(model) or monitor else min(1, abs(first))
        stopping = EarlyStopping(model.n_iter_no_change, model.tol * unit, "window")
        stopping.scores = [scores[-1] for scores in history]
        return stopping

    def _scores(self, monitor: ScorerMonitor | None) -> list[float]:
        """On the training rows, and then on the validation rows if there are any."""
        if monitor:
            return monitor.scores(self._objective)
        custom = self._custom and self._custom.mean_losses
        losses = custom or self._objective.mean_losses(self._threads)
        return [-loss for loss in losses[: 2 if self._has_validation else 1]]

    def _mean_error(self) -> float:
        """On the training rows. It is 0 where the steps are too short to diverge."""
        if self._custom and not is_classifier(self._model):
            errors = self._objective.scores()[0] - self._data.y
        elif self._model.learning_rate >= 2:
            errors = self._objective.derivatives(0)[0]
        else:
            return 0
        return float(np.abs(errors[~self._data.is_held_out]).mean())


def _name_loss(model: Any, loss: Loss, data: TrainingData) -> str:
    if is_classifier(model):
        return "binomial" if len(model.classes_) == 2 else "multinomial"
    if loss.name == "quantile" and not 0 < (loss.quantile or 0) < 1:
        raise ValueError(f"loss='quantile' needs a quantile between 0 and 1, got {loss.quantile}.")
    if loss.name == "gamma" and data.y.min() <= 0:
        raise ValueError("loss='gamma' requires strictly positive y.")
    if loss.name == "poisson" and (data.y.min() < 0 or not data.y.any()):
        raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")
    return loss.name or "squared_error"


def _can_stop_by_custom_loss(model: Any, data: TrainingData, is_optional: bool) -> bool:
    outputs = len(model.classes_) if model._loss_name == "multinomial" else 1
    if (returns_losses := CustomLoss(model.loss, data).returns_losses(outputs)) or is_optional:
        return returns_losses
    raise ValueError(
        "To stop early, a callable loss must return each row's loss as a third array. "
        "Or set scoring to a metric."
    )


def _settings(model: Any, data: TrainingData) -> _core.BoostingSettings:
    settings = _core.BoostingSettings()
    for name in (
        "learning_rate",
        "l1_regularization",
        "l2_regularization",
        "subsample",
        "max_features",
        "max_bins",
    ):
        setattr(settings, name, getattr(model, name))
    for name in ("max_leaf_nodes", "max_depth", "min_samples_leaf"):
        setattr(settings, name, min(getattr(model, name) or INT32_MAX, INT32_MAX))
    if model.max_delta_step:
        settings.max_delta_step = model.max_delta_step
    elif model._loss_name in LINK_OF_LOSS:
        settings.max_leaf_value = MAX_SCORE_STEP / model.learning_rate
    mean_weight = 1 if data.weights is None else data.weights.mean(where=~data.is_held_out)
    mean_target = data.y.mean(where=~data.is_held_out) if model._loss_name == "poisson" else 1
    settings.min_hessian = MIN_HESSIAN * min(1, mean_weight) * min(1, mean_target)
    settings.monotonic_cst = read_monotonic_cst(model, is_booster=True)
    settings.interaction_groups = read_interaction_cst(model.interaction_cst, model.n_features_in_)
    settings.seed = model._random_seed
    return settings
