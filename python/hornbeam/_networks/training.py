"""One call's training: the loop over epochs or L-BFGS steps, and the check that it went well."""

import math
import warnings
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hornbeam import _core
from hornbeam._base.early_stopping import EarlyStopping
from hornbeam._base.minimise import quasi_newton
from hornbeam._base.numeric import OUTPUTS
from hornbeam._base.progress import log_line, logs_losses, progress_bar
from hornbeam._base.threads import one_blas_thread, thread_count
from hornbeam._data.rows import Rows, sample_of
from hornbeam._data.targets import Floats
from hornbeam._networks.divergence import (
    MIN_GUESSING_LOSS,
    guessing_loss,
    is_clearly_worse,
    require_progress,
    tolerated_loss,
)
from hornbeam._networks.inputs import Targets, TrainingData
from hornbeam._networks.layers import split_layers
from hornbeam._networks.validation import BestEpoch, Validation
from hornbeam._persistence.state import Network

if TYPE_CHECKING:
    from hornbeam._networks.layered import LayeredNetwork

Trainer = _core.Trainer32 | _core.Trainer64

AUTO_BATCH_SIZE = 200
# The adaptive schedule divides the rate by the first at each plateau, until it is under the second.
ADAPTIVE_DIVISOR = 5
MIN_ADAPTIVE_RATE = 1e-6
# No step of Adam moves a weight by more than a few times its rate.
MAX_SMALL_RATE = 0.003
# L-BFGS has stalled if no step helps although the gradient is over this part of the loss, or of 1.
MIN_STALLED_GRADIENT = 0.5

DIVERGENCE_ADVICE = "Lower learning_rate_init, or let standardize='auto' scale the data."

# The rows on which a trained network's loss is first checked, after `fit` and after a batch.
CHECKED_ROWS = 512, 32

# In the neural tangent parametrisation, what multiplies the rate of biases and of learned scales.
NTK_BIAS_RATE = 0.1
NTK_SCALE_RATE = 3.0
# The fraction of a cycle in which the rate rises.
WARM_UP = 0.02


def one_cycle(epoch: int, epochs: int, steps: int) -> Floats:
    """The fraction of the highest rate at each of an epoch's steps. The last epoch may repeat."""
    times = (min(epoch, epochs - 1) + (np.arange(steps) + 0.5) / steps) / epochs
    return np.asarray(np.minimum(times / WARM_UP, (1 + np.cos(np.pi * times)) / 2))


class Training:
    """Trains a staged estimator's network on some data, and records the progress on it."""

    def __init__(self, model: "LayeredNetwork", data: TrainingData, partial: bool) -> None:
        self.model, self.data, self.partial = model, data, partial
        self.features, self.threads = model._features(data.inputs), thread_count(model.n_jobs)
        scaler, values = model._target_scaler, data.targets.values
        self.values = None if values is None else scaler.to_network(values).ravel()
        self.loss_unit = scaler.loss_unit(model.n_outputs_)
        self.has_warned = False

    def run(self, validation: TrainingData | None = None) -> None:
        model, start = self.model, self.model._network
        model._network = start.copy()  # other threads may be predicting with the old one
        trainer = self._trainer(model._network, self.data.rows)
        if model.solver == "lbfgs":  # whose every step lowers the loss
            self._run_lbfgs(trainer)
            return
        losses = self._run_epochs(trainer, validation)
        self._require_progress(start)
        if not self.partial:
            self._warn_if_useless()
        if self.partial:  # last and in place, or a long stream would take quadratic time
            model.loss_curve_ += losses
        else:
            model.loss_curve_ = model.loss_curve_ + losses

    def mean_loss(self, parameters: Floats, rows: Rows) -> float:
        """In the network's units, without penalties."""
        return self._trainer(self.model._network.copy(), rows).evaluate(parameters, self.threads)[0]

    def _trainer(self, network: Network, rows: Rows) -> Trainer:
        labels, _, weights = self.data.targets
        return network.trainer(self.features, labels, self.values, weights, rows)

    def _run_epochs(self, trainer: Trainer, validation: TrainingData | None) -> list[float]:
        """Return each epoch's loss."""
        model, partial, rows = self.model, self.partial, len(self.data.rows)
        size = min(rows, AUTO_BATCH_SIZE if isinstance(model.batch_size, str) else model.batch_size)
        steps, is_cycle = -(-rows // size), model.learning_rate == "one_cycle"
        if is_cycle:  # at its high rates, a last batch of a few rows would do harm
            size = -(-rows // steps)
        is_rounded, layer_rates = model.dtype == "bfloat16", self._layer_rates()
        validate = None if validation is None else self._validator(validation)
        done = len(model.loss_curve_)
        first, epochs = (done, 1) if partial else (0, model.max_iter)
        seed, max_gradient = (model._epoch_seed << 32) + done - first, model.max_gradient or 0
        settings = size, model.shuffle, model.dropout, seed, self.threads, max_gradient
        scores = list(vars(model).get("validation_scores_") or []) if validate else []
        best_loss = vars(model).get("best_loss_") if partial else None
        if best_loss is None:
            best_loss = min(model.loss_curve_, default=math.inf)
        stopping = EarlyStopping(model.n_iter_no_change + 1, model.tol)
        stopping.stalled = model._stalled
        best, best_values = BestEpoch(by_loss=model.early_stopping == "loss"), None
        losses, logs = [], logs_losses(model.verbose)
        with progress_bar(0 if partial else model.verbose, epochs, "epoch") as progress:
            for model.n_iter_ in range(1, epochs + 1):
                update = self._update(epoch := first + model.n_iter_ - 1)
                schedule = one_cycle(epoch, model.max_iter, steps) if is_cycle else None
                loss = trainer.run(update, *settings, None, is_rounded, schedule, layer_rates)
                self._require_finite(math.isfinite(loss))
                model.loss_ = loss * self.loss_unit
                losses.append(model.loss_)
                model.t_ += rows
                if progress:
                    progress(model.n_iter_)
                if logs:
                    log_line(f"Iteration {first + model.n_iter_}, loss = {model.loss_:.8f}")
                if validate:
                    is_best, gain = best.offer(result := validate())
                    scores.append(result.score)
                    if is_best:
                        best_values = model._network.parameters()
                else:
                    gain = (best_loss - model.loss_) / self.loss_unit
                    best_loss = min(best_loss, model.loss_)
                is_plateau = stopping.count(gain >= model.tol) and not is_cycle
                if self._reached_target():
                    break
                if is_plateau and self._can_lower(update.rate):
                    model._plateaus, stopping.stalled = model._plateaus + 1, 0
                elif is_plateau and (validate or model.target_loss is None):
                    break
            else:
                if not partial and not (is_cycle and model.target_loss is None):
                    self._warn_unfinished()
        model._stalled, model.best_loss_ = stopping.stalled, None if validate else best_loss
        model.validation_scores_ = scores if validate else None
        model.best_validation_score_ = best.best.score if validate else None
        if best_values is not None:
            model._network.set(_core.Slot.values, best_values)
        self._require_finite(model._network.is_finite())
        return losses

    def _validator(self, data: TrainingData) -> Callable[[], Validation]:
        features, rows, network = self.model._features(data.inputs), data.rows, self.model._network
        targets, validate = data.targets.of_rows(rows), self.model._validate
        return lambda: validate(network.predict(features, OUTPUTS, self.threads, rows), targets)

    def _reached_target(self) -> bool:
        return self.model.target_loss is not None and self.model.loss_ <= self.model.target_loss

    def _can_lower(self, rate: float) -> bool:
        is_adaptive = self.model.solver == "sgd" and self.model.learning_rate == "adaptive"
        return is_adaptive and rate > MIN_ADAPTIVE_RATE

    def _rate(self, epoch: int) -> float:
        model, rate = self.model, self.model.learning_rate_init
        if model.learning_rate == "cosine":
            epochs = model.max_iter
            return rate * (1 + math.cos(math.pi * min(epoch, epochs - 1) / epochs)) / 2
        if model.solver == "sgd" and model.learning_rate == "invscaling":
            return rate / math.pow(model.t_ + 1, model.power_t)
        return rate / math.pow(ADAPTIVE_DIVISOR, model._plateaus)

    def _layer_rates(self) -> Floats | None:
        """What multiplies the rate of each layer's weights, and that of its biases."""
        model = self.model
        if model.parametrization == "standard":
            return None
        shapes = model._network.shapes
        factors = np.array([(inputs**-0.5, NTK_BIAS_RATE) for inputs, _ in shapes])
        if model._is_embedded():
            factors[0] = NTK_SCALE_RATE
        # Rescaling a parameter also rescales its gradient, which only Adam ignores.
        return factors.ravel() ** (1 if model.solver == "adam" else 2)

    def _update(self, epoch: int) -> _core.Update:
        model, adam, rate = self.model, self.model.solver == "adam", self._rate(epoch)
        name = "adam" if adam else "nesterov" if model.nesterovs_momentum else "momentum"
        return _core.Update(
            optimiser=_core.Optimiser[name],
            rate=rate,
            decay=model.beta_1 if adam else model.momentum,
            square_decay=model.beta_2,
            epsilon=model.epsilon,
            l2=model.alpha,
            l1=model.l1,
            shrinkage=rate * model.weight_decay,
        )

    def _run_lbfgs(self, trainer: Trainer) -> None:
        model, network, unit = self.model, self.model._network, self.loss_unit
        rows, weights = self.data.rows, self.data.targets.weights
        penalised = np.full(network.size, 1 / (len(rows) if weights is None else weights.sum()))
        matrices, biases = split_layers(penalised, network.shapes)
        for part in biases + matrices[: model._is_embedded()]:
            part[:] = 0
        l2, l1 = model.alpha * penalised, model.l1 * penalised if model.l1 > 0 else None
        evaluations = 0

        def objective(x: Floats) -> tuple[float, Floats]:
            nonlocal evaluations
            evaluations += 1
            loss, gradient = trainer.evaluate(x, self.threads)
            pull = l2 * x
            return loss + float(pull @ x) / 2, gradient + pull

        x = network.parameters()
        noise = 1e-8 if isinstance(network, _core.Network32) else 1e-15
        model.n_iter_, finished = 0, False
        with one_blas_thread, progress_bar(model.verbose, model.max_iter, "step") as progress:
            value, gradient = objective(x)
            model.loss_, steepest = value * unit, 0 if l1 is not None else np.abs(gradient).max()
            self._require_finite(math.isfinite(model.loss_ / unit))
            for step in islice(quasi_newton(objective, x, l1, noise=noise), model.max_iter):
                x, model.loss_ = step.point.x, step.point.value * unit
                model.n_iter_ += 1
                if progress:
                    progress(model.n_iter_)
                steepest = np.abs(step.subgradient).max()
                flat = model.target_loss is None and bool(steepest <= model.tol)
                finished = flat or self._reached_target()
                if finished or evaluations >= model.max_fun:
                    break
        network.set(_core.Slot.values, x)
        exhausted = model.n_iter_ == model.max_iter or evaluations >= model.max_fun
        stalled = max(MIN_STALLED_GRADIENT * max(abs(model.loss_) / unit, 1), model.tol)
        if not finished and (exhausted or model.target_loss is not None):
            self._warn_unfinished()
        elif not finished and steepest > stalled:
            advice = "Let standardize='auto' scale the data, or use solver='adam'."
            self._warn(f"L-BFGS stalled after {model.n_iter_} steps, far from a minimum. {advice}")

    def _require_progress(self, start: Network) -> None:
        """Raise ValueError if the network is far worse than its `start`."""
        model, partial, rows = self.model, self.partial, self.data.rows
        lowest = tolerated_loss(MIN_GUESSING_LOSS, partial)
        looks_well = model.loss_ / self.loss_unit <= lowest
        # Adam's first small steps overshoot on a very wide table, and later ones repair that.
        # SGD's can diverge gradually, as the next batch shows.
        is_small = model.learning_rate_init <= MAX_SMALL_RATE and model.standardize
        if is_small and (model.solver == "adam" or (looks_well and partial)):
            return
        # The last epoch's loss does not show what its last steps did.
        last, sample = model._network.parameters(), sample_of(rows, CHECKED_ROWS[partial])
        if not looks_well:  # guessing among many classes or outputs has a higher loss
            lowest = tolerated_loss(self.mean_loss(np.zeros_like(last), sample), partial)
        if model.loss_ / self.loss_unit <= lowest and self.mean_loss(last, sample) <= lowest:
            return
        guessing = self.mean_loss(np.zeros_like(last), rows)
        is_raw = model._column_scaler.factors is None and model._target_scaler.scales is None
        if partial and is_raw and model.loss_curve_:  # only the first loss shows what is usual
            guessing = max(guessing, model.loss_curve_[0] / self.loss_unit)
        tolerated = tolerated_loss(guessing, partial)
        if not (end := self.mean_loss(last, rows)) <= tolerated:
            first = self.mean_loss(start.parameters(), rows)
            require_progress(first, end, tolerated, DIVERGENCE_ADVICE)

    def _warn_if_useless(self) -> None:
        """Warn if the network fits its training rows clearly worse than a constant would."""
        model, rows, (labels, _, weights) = self.model, self.data.rows, self.data.targets
        is_small = model.learning_rate_init <= MAX_SMALL_RATE and model.solver == "adam"
        if is_small and self.has_warned:  # it has only stopped too soon
            return
        values = None if self.values is None else self.values.reshape(-1, model.n_outputs_)
        last, targets = model._network.parameters(), Targets(labels, values, weights)
        for checked in (sample_of(rows, CHECKED_ROWS[0]), rows):
            guessing = guessing_loss(model._network, targets.of_rows(checked))
            if not is_clearly_worse(end := self.mean_loss(last, checked), guessing):
                return
        if math.isclose(guessing, 0, abs_tol=1e-20):  # a constant y, which no network can match
            return
        self._warn(
            f"The network is worse than guessing on its training rows: its loss is {end:.3g}, and "
            f"a constant's is {guessing:.3g}. Lower learning_rate_init, or train for longer."
        )

    def _require_finite(self, is_finite: bool) -> None:
        if not is_finite:
            cause = "the loss or the parameter weights became non-finite"
            raise ValueError(f"Training diverged: {cause}. {DIVERGENCE_ADVICE}")

    def _warn_unfinished(self) -> None:
        other = "" if self.model.target_loss is None else ", or target_loss out of reach"
        cause = f"Maximum iterations ({self.model.max_iter}) or evaluations reached{other}"
        self._warn(f"{cause}: the optimization hasn't converged yet.", stacklevel=6)

    def _warn(self, text: str, stacklevel: int = 5) -> None:
        warnings.warn(f"{type(self.model).__name__}: {text}", ConvergenceWarning, stacklevel)
        self.has_warned = True
