"""A network's training options, and the loops over epochs or L-BFGS steps that act on them."""

import math
import warnings
from collections.abc import Callable
from itertools import islice
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.minimise import quasi_newton
from hornbeam._base.progress import progress_bar
from hornbeam._base.sklearn_private import Interval, Options, StrOptions
from hornbeam._base.threads import one_blas_thread, thread_count
from hornbeam._data.targets import Floats
from hornbeam._networks.options import TrainingOptions
from hornbeam._networks.stopping import BestEpoch, Validation
from hornbeam._networks.units import split_layers
from hornbeam._persistence.state import Network

Trainer = _core.Trainer32 | _core.Trainer64

AUTO_BATCH_SIZE = 200
# The adaptive schedule divides the rate by the first at each plateau, until it is under the second.
ADAPTIVE_DIVISOR = 5
MIN_ADAPTIVE_RATE = 1e-6
# No step of Adam moves a weight by more than a few times its rate.
MAX_SMALL_RATE = 0.003
# L-BFGS has stalled if no step helps although the gradient is over this share of the loss, or of 1.
MIN_STALLED_GRADIENT = 0.5

DIVERGENCE_ADVICE = "Lower learning_rate_init, or let standardize='auto' scale the data."


class TrainedNetwork(TrainingOptions, Estimator):
    max_gradient: float | None = None

    n_iter_: int
    t_: int
    loss_: float
    loss_curve_: list[float]
    best_loss_: float | None
    validation_scores_: list[float] | None
    best_validation_score_: float | None
    _network: Network
    _epoch_seed: int
    _solver: str  # whose moments the network holds
    _stalled: int  # epochs since the last improvement
    _plateaus: int  # at which the adaptive schedule lowered the rate

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Estimator._parameter_constraints,
        "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1": [Interval(Real, 0, None, closed="left")],
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "batch_size": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "learning_rate": [StrOptions({"constant", "invscaling", "adaptive", "cosine"})],
        "learning_rate_init": [Interval(Real, 0, None, closed="neither")],
        "power_t": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "max_fun": [Interval(Integral, 1, None, closed="left")],
        "shuffle": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "target_loss": [Interval(Real, 0, None, closed="left"), None],
        "momentum": [Interval(Real, 0, 1, closed="both")],
        "nesterovs_momentum": ["boolean"],
        "beta_1": [Interval(Real, 0, 1, closed="left")],
        "beta_2": [Interval(Real, 0, 1, closed="left")],
        "epsilon": [Interval(Real, 0, None, closed="neither")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left"), Options(Real, {np.inf})],
    }
    _state_names = Estimator._state_names | {
        *("_network", "_epoch_seed", "_solver", "_stalled", "_plateaus", "n_iter_", "t_", "loss_"),
        *("loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"),
    }
    _model_name = "_network"

    def _loss_unit(self) -> float:
        """What the loss that is minimised must be multiplied by to be in the user's units."""
        return 1.0

    def _run_epochs(
        self, trainer: Trainer, rows: int, validate: Callable[[], Validation] | None, partial: bool
    ) -> None:
        size = min(
            rows, self.batch_size if not isinstance(self.batch_size, str) else AUTO_BATCH_SIZE
        )
        threads, unit = thread_count(self.n_jobs), self._loss_unit()
        self.loss_curve_ = list(self.loss_curve_)
        earlier = len(self.loss_curve_) if partial else 0
        seed = (self._epoch_seed << 32) + len(self.loss_curve_) - earlier
        earlier_scores = vars(self).get("validation_scores_") or []
        self.validation_scores_ = list(earlier_scores) if validate else None
        self.best_validation_score_ = -np.inf if validate else None
        self.best_loss_ = None if validate else min(self.loss_curve_, default=np.inf)
        best_values, finished = None, partial
        best = BestEpoch(by_loss=self.early_stopping == "loss")
        epochs = 1 if partial else self.max_iter
        with progress_bar(0 if partial else self.verbose, epochs, "epoch") as progress:
            for self.n_iter_ in range(1, epochs + 1):
                update = self._update(earlier + self.n_iter_ - 1)
                loss = trainer.run(
                    update, size, self.shuffle, self.dropout, seed, threads, self.max_gradient or 0
                )
                self._require_finite(math.isfinite(loss))
                self.loss_ = loss * unit
                self.loss_curve_.append(self.loss_)
                self.t_ += rows
                if progress:
                    progress(self.n_iter_)
                if validate and self.validation_scores_ is not None:
                    validation = validate()
                    is_best, gain = best.offer(validation)
                    self.validation_scores_.append(validation.score)
                    if is_best:
                        self.best_validation_score_ = validation.score
                        best_values = self._network.parameters()
                else:
                    gain = self._record_loss() / unit
                self._stalled = 0 if gain >= self.tol else self._stalled + 1
                if self._reached_target() or self._gives_up(update.rate, validate is not None):
                    finished = True
                    break
        if best_values is not None:
            self._network.set(_core.Slot.values, best_values)
        self._require_finite(self._network.is_finite())
        if not finished:
            self._warn_unfinished()

    def _record_loss(self) -> float:
        """Return by how much the last loss beats the best so far."""
        assert self.best_loss_ is not None
        gain = self.best_loss_ - self.loss_
        self.best_loss_ = min(self.best_loss_, self.loss_)
        return gain

    def _reached_target(self) -> bool:
        return self.target_loss is not None and self.loss_ <= self.target_loss

    def _gives_up(self, rate: float, validating: bool) -> bool:
        if self._stalled <= self.n_iter_no_change:
            return False
        if self.solver == "sgd" and self.learning_rate == "adaptive" and rate > MIN_ADAPTIVE_RATE:
            self._plateaus += 1
            self._stalled = 0
            return False
        return validating or self.target_loss is None

    def _rate(self, epoch: int) -> float:
        rate = self.learning_rate_init
        if self.learning_rate == "cosine":
            return (
                rate * (1 + math.cos(math.pi * min(epoch, self.max_iter - 1) / self.max_iter)) / 2
            )
        if self.solver == "sgd" and self.learning_rate == "invscaling":
            return rate / math.pow(self.t_ + 1, self.power_t)
        return rate / math.pow(ADAPTIVE_DIVISOR, self._plateaus)

    def _is_learning(self) -> bool:
        """Whether the rate is high enough to be meant to change the model."""
        return self.learning_rate_init > MIN_ADAPTIVE_RATE

    def _takes_small_steps(self, partial: bool) -> bool:
        """Whether the last steps of an epoch cannot have undone the others.

        At such a rate SGD can diverge only gradually, which the next batch's loss shows.
        """
        is_small = self.learning_rate_init <= MAX_SMALL_RATE and bool(self.standardize)
        return is_small and (partial or self.solver == "adam")

    def _update(self, epoch: int) -> _core.Update:
        adam = self.solver == "adam"
        name = "adam" if adam else "nesterov" if self.nesterovs_momentum else "momentum"
        return _core.Update(
            optimiser=_core.Optimiser[name],
            rate=self._rate(epoch),
            decay=self.beta_1 if adam else self.momentum,
            square_decay=self.beta_2,
            epsilon=self.epsilon,
            l2=self.alpha,
            l1=self.l1,
        )

    def _run_lbfgs(self, trainer: Trainer, total_weight: float) -> None:
        network, threads, unit = self._network, thread_count(self.n_jobs), self._loss_unit()
        penalised = np.full(network.size, 1 / total_weight)
        for biases in split_layers(penalised, network.shapes)[1]:
            biases[:] = 0
        l2, l1 = self.alpha * penalised, self.l1 * penalised if self.l1 > 0 else None
        evaluations = 0

        def objective(x: Floats) -> tuple[float, Floats]:
            nonlocal evaluations
            evaluations += 1
            loss, gradient = trainer.evaluate(x, threads)
            pull = l2 * x
            return loss + float(pull @ x) / 2, gradient + pull

        x = network.parameters()
        noise = 1e-8 if isinstance(network, _core.Network32) else 1e-15
        self.n_iter_, finished = 0, False
        with one_blas_thread, progress_bar(self.verbose, self.max_iter, "step") as progress:
            value, gradient = objective(x)
            self.loss_, steepest = value * unit, 0 if l1 is not None else np.abs(gradient).max()
            self._require_finite(math.isfinite(self.loss_ / unit))
            for step in islice(quasi_newton(objective, x, l1, noise=noise), self.max_iter):
                x, self.loss_ = step.point.x, step.point.value * unit
                self.n_iter_ += 1
                if progress:
                    progress(self.n_iter_)
                steepest = np.abs(step.subgradient).max()
                flat = self.target_loss is None and bool(steepest <= self.tol)
                finished = flat or self._reached_target()
                if finished or evaluations >= self.max_fun:
                    break
        network.set(_core.Slot.values, x)
        exhausted = self.n_iter_ == self.max_iter or evaluations >= self.max_fun
        if not finished and (exhausted or self.target_loss is not None):
            self._warn_unfinished()
        elif not finished and steepest > max(
            MIN_STALLED_GRADIENT * max(abs(self.loss_) / unit, 1), self.tol
        ):
            warnings.warn(
                f"{type(self).__name__}: L-BFGS stalled after {self.n_iter_} steps, far from a "
                "minimum. Let standardize='auto' scale the data, or use solver='adam'.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _require_finite(self, is_finite: bool) -> None:
        if not is_finite:
            raise ValueError(
                "Training diverged: the loss or the parameter weights became non-finite. "
                + DIVERGENCE_ADVICE
            )

    def _warn_unfinished(self) -> None:
        other = "" if self.target_loss is None else ", or target_loss out of reach"
        warnings.warn(
            f"{type(self).__name__}: Maximum iterations ({self.max_iter}) or evaluations reached"
            f"{other}: the optimization hasn't converged yet.",
            ConvergenceWarning,
            stacklevel=5,
        )
