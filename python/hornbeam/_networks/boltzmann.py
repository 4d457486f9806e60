"""The restricted Boltzmann machine."""

import math
import time
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.estimator import Estimator
from hornbeam._base.numeric import dense_view, for_many_passes, linear_scores, threads_to_predict
from hornbeam._base.progress import log_line, logs_losses, progress_bar
from hornbeam._base.sklearn_private import Interval
from hornbeam._base.threads import one_blas_thread, thread_count
from hornbeam._data.input import Table, read_for_fit, read_for_predict
from hornbeam._data.rows import Rows, sample_of
from hornbeam._data.targets import Floats
from hornbeam._networks.divergence import require_progress, tolerated_loss
from hornbeam._networks.inputs import copy_in_steps
from hornbeam._networks.layers import split_layers
from hornbeam._persistence.state import NETWORKS, Network

# The rows on which a trained machine is checked.
CHECKED_ROWS = 32
# No step moves a weight by more than the rate, so up to this one a batch needs no check.
MAX_SAFE_RATE = 0.1

PARAMETERS = {
    "n_components": ("int", "The number of hidden units."),
    "learning_rate": ("float", "The size of a step."),
    "batch_size": ("int", "The rows in a step, and the number of Gibbs chains."),
    "n_iter": ("int", "The epochs."),
    "random_state": ("int, RandomState or None", "Seeds the starting weights and the sampling."),
}


@documenter(PARAMETERS)
@dataclass(repr=False, eq=False)
class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A restricted Boltzmann machine for values from 0 to 1, by persistent contrastive divergence.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The weights.
    intercept_hidden_, intercept_visible_ : ndarray
        The biases.
    h_samples_ : ndarray of shape (batch_size, n_components)
        The chains' hidden units.
    """

    n_components: int = 256
    _: KW_ONLY
    learning_rate: float = 0.1
    batch_size: int = 10
    n_iter: int = 10
    verbose: int = 0
    random_state: Any = None
    n_jobs: int | None = None

    _parameter_constraints = Estimator._parameter_constraints | {
        "n_components": [Interval(Integral, 1, _core.max_columns, closed="both")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "batch_size": [Interval(Integral, 1, 2**24, closed="both")],
        "n_iter": [Interval(Integral, 0, None, closed="left")],
    }
    _state_names = Estimator._state_names | {
        *("components_", "intercept_hidden_", "intercept_visible_", "h_samples_"),
        *("_steps", "_chain_seed"),
    }
    _model_name = "components_"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Run `n_iter` epochs over the rows, in order."""
        with self._fitting() as staged:
            table = read_for_fit(staged, X)
            staged._begin(table.shape[1], staged._precision(table, X))
            features = dense_view(for_many_passes(table, self.n_jobs))
            rows = np.arange(table.shape[0], dtype=np.int32)
            staged._train(
                features, rows, self.n_iter, logged=X if logs_losses(self.verbose) else None
            )
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Run one epoch on these rows."""
        with self._fitting(resume=True) as staged:
            resume = staged.__sklearn_is_fitted__()
            table = (read_for_predict if resume else read_for_fit)(staged, X)
            if not resume:
                staged._begin(table.shape[1], staged._precision(table, X))
            rows = np.arange(table.shape[0], dtype=np.int32)
            staged._train(dense_view(table), rows, 1, partial=True)
        return self

    def transform(self, X: Any) -> NDArray[Any]:
        """Return each hidden unit's probability of being on."""
        self._require_fitted()
        table = read_for_predict(self, X, keeps_dtype=True)
        threads = threads_to_predict(table, self.components_.size, self.n_jobs)
        dtype = self._precision(table, X)
        return self._hidden_units(table.for_core, dtype, threads, None)

    def gibbs(self, v: Any) -> NDArray[np.bool_]:
        """Return the visible units after one step of Gibbs sampling from these."""
        probabilities = self.transform(v)
        random = self._derive("random", lambda: check_random_state(self.random_state))
        hidden = random.random(np.shape(probabilities)) < np.asarray(probabilities)
        probabilities = expit(hidden @ self.components_ + self.intercept_visible_)
        return np.asarray(random.random(probabilities.shape) < probabilities)

    def score_samples(self, X: Any) -> Floats:
        """Return each row's log pseudo-likelihood, estimated by flipping one feature at random."""
        self._require_fitted()
        table = read_for_predict(self, X)
        count, columns = table.shape
        weights, hidden = self.components_.astype(float), self.intercept_hidden_.astype(float)
        sums = linear_scores(table.for_core, weights, hidden, thread_count(self.n_jobs))
        flipped = check_random_state(self.random_state).randint(0, columns, count)
        matrix = table.sparse.to_scipy() if table.sparse else table.by_rows().blocks[0]
        changes = 1 - 2 * np.asarray(matrix[np.arange(count), flipped], float)
        moved = sums + changes[:, np.newaxis] * weights.T[flipped]
        fall = changes * self.intercept_visible_[flipped] + (
            np.logaddexp(0, moved) - np.logaddexp(0, sums)
        ).sum(axis=1)
        return np.asarray(-columns * np.logaddexp(0, fall))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @staticmethod
    def _precision(table: Table, X: Any) -> str:
        return "float32" if table.dtypes(X) == ["float32"] else "float64"

    def _begin(self, columns: int, dtype: str, draws: np.random.Generator | None = None) -> None:
        """The weights come from `draws`, which is quicker, or else as in scikit-learn."""
        random = check_random_state(self.random_state)
        weights = (draws or random).normal(0, 0.01, (self.n_components, columns))
        self.components_: NDArray[Any] = weights.astype(dtype)
        self.intercept_hidden_ = np.zeros(self.n_components, dtype)
        self.intercept_visible_ = np.zeros(columns, dtype)
        self.h_samples_ = np.zeros((self.batch_size, self.n_components), dtype)
        self._steps, self._chain_seed = 0, int(random.randint(2**31))

    def _hidden_units(
        self, source: Any, dtype: str, threads: int, rows: Rows | None
    ) -> NDArray[Any]:
        predict = _core.predict_linear32 if dtype == "float32" else _core.predict_linear
        weights, biases = (
            np.asarray(part, dtype) for part in (self.components_, self.intercept_hidden_)
        )
        kind = _core.Output.logistic, _core.Wanted.native_outputs
        return predict(source, weights, biases, *kind, threads, rows)

    def _network(self, dtype: str) -> Network:
        sizes = self.components_.shape[::-1]
        network = NETWORKS[dtype](
            sizes, _core.Activation.logistic, _core.Output.logistic, _core.Backbone.boltzmann
        )
        parts = self.intercept_visible_, self.components_.T.ravel(), self.intercept_hidden_
        network.set(_core.Slot.values, np.concatenate(parts, dtype=float))
        return network

    def _train(
        self,
        features: _core.Features,
        rows: Rows,
        epochs: int,
        shuffle: bool = False,
        partial: bool = False,
        logged: Any = None,
    ) -> None:
        """After each epoch, print the pseudo-likelihood of the table `logged`, if there is one."""
        start = self._copy()
        dtype = self.components_.dtype.name
        network, particles = self._network(dtype), copy_in_steps(self.h_samples_, "float64").ravel()
        network.steps, trainer = self._steps, network.trainer(features, None, None, None, rows)
        update = _core.Update(
            optimiser=_core.Optimiser.plain,
            rate=self.learning_rate,
            decay=0,
            square_decay=0,
            epsilon=0,
            l2=0,
            l1=0,
        )
        size, threads = len(self.h_samples_), thread_count(self.n_jobs)
        with progress_bar(self.verbose, epochs, "epoch") as progress:
            for epoch in range(1, epochs + 1):
                began = time.perf_counter()
                trainer.run(update, size, shuffle, 0, self._chain_seed, threads, 0, particles)
                if progress:
                    progress(epoch)
                if logged is not None:
                    self._take_weights(network, dtype)
                    log_line(
                        f"[{type(self).__name__}] Iteration {epoch}, pseudo-likelihood = "
                        f"{self.score_samples(logged).mean():.2f}, "
                        f"time = {time.perf_counter() - began:.2f}s"
                    )
        self._take_weights(network, dtype)
        self.h_samples_ = copy_in_steps(particles.reshape(self.h_samples_.shape), dtype)
        if partial and self.learning_rate <= MAX_SAFE_RATE:
            return
        sample = features.read(sample_of(rows, CHECKED_ROWS))
        if 0 <= sample.min() <= sample.max() <= 1:  # otherwise it has no loss
            tolerated = tolerated_loss(math.log(2), partial)
            if not (end := self._reconstruction_loss(sample)) <= tolerated:
                advice = "Lower the learning rate."
                require_progress(start._reconstruction_loss(sample), end, tolerated, advice)

    def _take_weights(self, network: Network, dtype: str) -> None:
        if not network.is_finite():
            raise ValueError("Training diverged. Scale X to lie from 0 to 1.")
        (_, weights), biases = split_layers(network.parameters().astype(dtype), network.shapes)
        self.components_, self._steps = weights.T.copy(), network.steps
        self.intercept_visible_, self.intercept_hidden_ = biases

    def _reconstruction_loss(self, visible: Floats) -> float:
        """The log loss per visible unit, after going to the hidden units and back."""
        hidden = self._hidden_units((visible,), self.components_.dtype.name, 1, None)
        with one_blas_thread:
            scores = hidden @ self.components_ + self.intercept_visible_
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))  # logaddexp is slow
        return float(np.mean(softplus - visible * scores))

    def _check_state(self) -> None:
        shapes = [
            np.shape(vars(self).get(name, ()))
            for name in ("components_", "intercept_hidden_", "intercept_visible_")
        ]
        if shapes[0] != shapes[1] + shapes[2] or shapes[2] != (vars(self).get("n_features_in_"),):
            raise ValueError("Damaged model: its weights do not match its units.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
