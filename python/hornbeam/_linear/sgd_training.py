"""The loop over epochs of stochastic gradient descent. The core runs each epoch.

A *unit* is one model: that of a regression target, or that of one class against the rest.
"""

import math
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._base.early_stopping import EarlyStopping
from hornbeam._base.numeric import dense_view, for_many_passes, linear_scores, view
from hornbeam._base.progress import progress_bar
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Table
from hornbeam._data.offsets import MIN_OFFSET_ROWS, centre_sparse, find_offsets
from hornbeam._data.rows import Rows, hold_out, sample_of, weight_fractions, weighted_rows
from hornbeam._data.targets import Floats, class_weights

# A column is centred if its median is this many times the range of most of its values. The
# intercept is not penalised, so the objective stays the same.
MIN_OFFSET_RATIO = 10
# A centre from very few rows is a guess. It is dropped if the next rows miss it by this fraction.
MAX_CENTRE_MISS = 0.2
# With this ratio in a regression target, the intercept starts at its mean.
MIN_TARGET_OFFSET_RATIO = 1e3

# Every sparse row moves the intercept but few coefficients, so the intercept takes smaller steps.
# It does not if a column is centred, since it must then make up for the error of the centre.
SPARSE_INTERCEPT_RATE = 0.01

# "adaptive" divides the rate by this when progress stalls, until it is under the minimum.
RATE_DIVISOR, MIN_RATE = 5, 1e-6

# So many rows show that a regressor's learning rate does not suit them.
MIN_JUDGED_ROWS = 100

PASSIVE_AGGRESSIVE = "pa1", "pa2"


def check_parameters(model: Any, is_partial: bool) -> None:
    """Refuse the combinations that have no meaning."""
    schedule = model.learning_rate
    if is_partial and model.early_stopping:
        raise ValueError("early_stopping should be False with partial_fit")
    if schedule == "optimal" and model.alpha == 0:
        raise ValueError("alpha must be > 0 since learning_rate is 'optimal', which divides by it.")
    if schedule != "optimal" and model.eta0 == 0:
        raise ValueError(f"eta0 must be > 0 for learning_rate={schedule!r}.")
    needed = "hinge" if hasattr(model, "class_weight") else "epsilon_insensitive"
    if schedule in PASSIVE_AGGRESSIVE and model.loss != needed:
        raise ValueError(f"Learning rate {schedule!r} only works with loss {needed!r}.")
    if model.penalty == "elasticnet" and model.l1_ratio is None:
        raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")


class Training:
    """One call of `fit` or `partial_fit`. It continues from the staged model, and updates it."""

    def __init__(self, model: Any, table: Table, targets: Any, weights: Floats | None) -> None:
        """A classifier's `targets` are its labels."""
        self.model, self.table, self.targets, self.weights = model, table, targets, weights
        self.is_classifier = hasattr(model, "classes_")
        self.seed, self.threads = model._seed(), thread_count(model.n_jobs)
        self.rows = weighted_rows(len(targets), weights)
        self.held: Rows | None = None
        if model.early_stopping:
            labels = targets if self.is_classifier else None
            random = np.random.default_rng(self.seed)
            self.rows, self.held = hold_out(self.rows, model.validation_fraction, labels, random)

    def begin(self, coef: Any, intercept: Any, is_partial: bool = False) -> None:
        """Give an unfitted model its starting point."""
        model = self.model
        units = model._count_outputs() if self.is_classifier else 1
        model.coef_, model.intercept_ = model._check_start(coef, intercept, units)
        model.t_ = 1.0
        # A stream cannot wait for more rows: a few uncentred steps would spoil it for good.
        is_too_small = len(self.rows) < MIN_OFFSET_ROWS and not is_partial
        if model._is_plain or not model.fit_intercept or is_too_small:
            return
        columns, offsets = find_offsets(self.table, self.rows, MIN_OFFSET_RATIO)
        if len(columns):
            model._centres = np.bincount(columns, offsets, model.n_features_in_)
        if not self.is_classifier and coef is None and intercept is None:
            column = Table((self.targets[:, np.newaxis],))
            if len(find_offsets(column, self.rows, MIN_TARGET_OFFSET_RATIO)[0]):
                fractions = weight_fractions(self.rows, self.weights)
                model.intercept_ += fractions @ self.targets[self.rows]

    def review_centres(self) -> None:
        """Refine a young stream's centres by these rows. `coef_` does not depend on them."""
        model, centres = self.model, vars(self.model).get("_centres")
        if centres is None or model.t_ > MIN_OFFSET_ROWS:
            return
        columns = np.flatnonzero(centres)
        values = dense_view(self.table).read(sample_of(self.rows, MIN_OFFSET_ROWS))[:, columns]
        guesses = centres[columns]
        misses = np.median(values, axis=0) - guesses
        if (kept := np.abs(misses) <= MAX_CENTRE_MISS * np.abs(guesses)).any():
            means = guesses + misses * (len(values) / (model.t_ - 1 + len(values)))
            model._centres = np.bincount(columns[kept], means[kept], len(centres))
        else:
            del model._centres

    def run(self, epochs: int) -> bool:
        """Return whether any unit was still improving at the end."""
        model, by_class = self.model, np.ones(2)
        if self.is_classifier:
            by_class = class_weights(model.class_weight, model.classes_, self.targets, None)
        centres = vars(model).get("_centres") if model.fit_intercept else None
        self.features = self._view(epochs, centres)
        rate, settings = self._settings()
        targets = np.asarray(self.targets, np.float64)
        self.trainer = _core.SgdTrainer(self.features, self.rows, targets, self.weights, settings)

        # With averaging, `coef_` is the mean of `counted` models, of which `_iterate` is the last.
        current = np.column_stack([model._dense_coef(), model.intercept_]).astype(float, copy=False)
        last = vars(model).pop("_iterate", None)
        counted = 0 if last is None or not model.average else max(model.t_ - model.average, 0)
        start = np.array(last) if counted else current
        if centres is not None:
            start[:, -1] += start[:, :-1] @ centres
        for k, row in enumerate(start):
            if len(start) == 1:
                self.trainer.add_unit(
                    row, 1 if self.is_classifier else -1, by_class[1], by_class[0]
                )
            else:
                self.trainer.add_unit(row, k, by_class[k], 1)

        first_averaged = max(model.t_, model.average)
        ends, is_improving = self._run_epochs(epochs, [rate] * len(start))
        fitted = self._coefficients(False, centres)
        if not self.is_classifier:
            self._refuse_divergence()
        if model.average and model.t_ > model.average:
            counts = np.maximum(np.array(ends) - first_averaged, 0)[:, np.newaxis] + counted
            means = (self._coefficients(True, centres) + counted * current) / np.maximum(counts, 1)
            model._iterate, fitted = fitted, np.where(counts > 0, means, fitted)
        model.coef_ = (fitted[:, :-1] if self.is_classifier else fitted[0, :-1]).copy()
        model.intercept_ = fitted[:, -1].copy()
        if not model._is_plain:
            model._round_to_input(self.table)
        return is_improving

    def _run_epochs(self, epochs: int, rates: list[float]) -> tuple[list[float], bool]:
        """Return each unit's last step, and whether any has not stopped by getting a rate of 0."""
        model, ends = self.model, [0.0] * len(rates)
        stops = [EarlyStopping(model.n_iter_no_change, model.tol or 0) for _ in rates]
        with progress_bar(model.verbose, epochs, "epoch") as progress:
            for epoch in range(1, epochs + 1):
                seed = (self.seed << 32) + int(model.t_) % 2**32
                costs = self.trainer.run_epoch(rates, model.t_, seed, self.threads)
                model.t_ += len(self.rows)
                model.n_iter_ = epoch
                if not math.isfinite(sum(costs)):
                    raise ValueError(
                        f"Floating-point under-/overflow occurred at epoch #{epoch}. Scaling input "
                        "data with StandardScaler or MinMaxScaler might help."
                    )
                if self.held is not None:
                    costs = self._errors(self.held).tolist()
                for k, stop in enumerate(stops):
                    if not rates[k]:
                        continue
                    ends[k] = model.t_
                    if model.tol is not None and stop.should_stop(-costs[k]):
                        goes_on = model.learning_rate == "adaptive" and rates[k] > MIN_RATE
                        rates[k], stop.stalled = rates[k] / RATE_DIVISOR * goes_on, 0
                if progress:
                    progress(epoch)
                if not any(rates):
                    break
        return ends, any(rates)

    def _view(self, epochs: int, centres: Floats | None) -> _core.Features:
        table = self.table
        if table.sparse and centres is not None:
            return view(centre_sparse(table, centres))
        if epochs > 1:
            table = for_many_passes(table, self.threads)
        return view(table, centres, None if centres is None else np.ones(len(centres)))

    def _settings(self) -> tuple[float, _core.SgdSettings]:
        """The learning rate, and all else."""
        model, schedule = self.model, self.model.learning_rate
        ratio = {"l2": 0, "l1": 1}.get(model.penalty, model.l1_ratio or 0)
        strength = 0 if model.penalty is None else model.alpha
        rate, delay, power = model.eta0, 0, model.power_t if schedule == "invscaling" else 0
        if schedule == "optimal":
            # Bottou's schedule, 1 / (alpha (t + delay)), starts at the expected size of a weight.
            rate, delay, power = 1 / model.alpha, model.alpha**-0.75 - 1, 1
        is_slowed = self.table.sparse and not model._is_plain and "_centres" not in vars(model)
        return rate, _core.SgdSettings(
            loss=_core.SgdLoss[model.loss],
            epsilon=model.epsilon,
            rule=_core.SgdRule[schedule if schedule in PASSIVE_AGGRESSIVE else "gradient"],
            delay=delay,
            power=power,
            l2=strength * (1 - ratio),
            l1=strength * ratio,
            intercept_rate=float(model.fit_intercept) * (SPARSE_INTERCEPT_RATE if is_slowed else 1),
            average_from=float(model.average),
            shuffle=model.shuffle,
        )

    def _coefficients(self, sums: bool, centres: Floats | None) -> Floats:
        found = self.trainer.coefficients(sums)
        if centres is not None:
            found[:, -1] -= found[:, :-1] @ centres
        return found

    def _errors(self, rows: Rows) -> Floats:
        """Each unit's error rate, or 1 - R²."""
        found, targets = self.trainer.coefficients(False), self.targets[rows, np.newaxis]
        scores = linear_scores(self.features, found[:, :-1], found[:, -1], self.threads, rows)
        fractions = weight_fractions(rows, self.weights)[:, np.newaxis]
        if self.is_classifier:
            wrong = (scores > 0) != (targets == np.arange(len(found)) + (len(found) == 1))
            return np.asarray((wrong * fractions).sum(axis=0))
        variance = (fractions * (targets - (fractions * targets).sum()) ** 2).sum()
        return np.asarray((fractions * (targets - scores) ** 2).sum(axis=0) / (variance or 1))

    def _refuse_divergence(self) -> None:
        """Shortened steps keep the weights finite. If most were, the fit may still be noise."""
        count = len(self.rows)
        if count >= MIN_JUDGED_ROWS and 2 * self.trainer.shortened_steps() > count:
            score = 1 - self._errors(self.rows)[0]
            if score < 0.5:
                raise ValueError(
                    "SGDRegressor diverges: the learning rate is too large for most rows of X, and "
                    f"R² on them is {score:.2g}. Scale the columns, for example with "
                    "StandardScaler, or lower the learning rate. Ridge needs neither."
                )
