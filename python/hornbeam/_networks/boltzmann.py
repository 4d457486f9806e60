"""The restricted Boltzmann machine, and the deep belief network that stacks them."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.estimator import Estimator
from hornbeam._base.numeric import dense_view, linear_scores, threads_to_predict, view
from hornbeam._base.progress import progress_bar
from hornbeam._base.sklearn_private import Interval
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Table, read_for_fit, read_for_predict
from hornbeam._data.rows import Rows, sample_of, weight_fractions
from hornbeam._data.scaling import RunningMoments, dense_scales
from hornbeam._data.targets import Floats
from hornbeam._networks.divergence import require_progress, tolerated_loss
from hornbeam._networks.docstrings import documented
from hornbeam._networks.inputs import Answers, Inputs, copy_in_steps
from hornbeam._networks.layered import HIDDEN, whole_sizes
from hornbeam._networks.tasks import NetworkClassifier
from hornbeam._networks.units import Scaling, split_layers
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
class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A restricted Boltzmann machine for values from 0 to 1, by persistent contrastive divergence.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The weights.
    intercept_hidden_, intercept_visible_ : ndarray
        The biases.
    h_samples_ : ndarray of shape (batch_size, n_components)
        The chains' hidden units.
    {attributes}
    """

    n_components: int
    learning_rate: float
    batch_size: int
    n_iter: int
    verbose: int
    components_: NDArray[Any]

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Estimator._parameter_constraints,
        "n_components": [Interval(Integral, 1, _core.max_columns, closed="both")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "batch_size": [Interval(Integral, 1, 2**24, closed="both")],
        "n_iter": [Interval(Integral, 0, None, closed="left")],
    }
    _state_names = Estimator._state_names | {
        "components_",
        "intercept_hidden_",
        "intercept_visible_",
        "h_samples_",
        "_steps",
        "_chain_seed",
    }
    _model_name = "components_"

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Run `n_iter` epochs over the rows, in order."""
        with self._fitting() as staged:
            table = read_for_fit(staged, X)
            staged._begin(table.shape[1], staged._precision(table, X))
            staged._train(dense_view(table), np.arange(table.shape[0], dtype=np.int32), self.n_iter)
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
        table = read_for_predict(self, X)
        threads, dtype = (
            threads_to_predict(table, self.components_.size, self.n_jobs),
            self._precision(table, X),
        )
        return self._hidden_units(table.for_core, dtype, threads, None)

    def gibbs(self, v: Any) -> NDArray[np.bool_]:
        """Return the visible units after one step of Gibbs sampling from these."""
        chances = self.transform(v)
        random = self._derive("random", lambda: check_random_state(self.random_state))
        hidden = random.random(np.shape(chances)) < np.asarray(chances)
        chances = expit(hidden @ self.components_ + self.intercept_visible_)
        return np.asarray(random.random(chances.shape) < chances)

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

    def _begin(self, columns: int, dtype: str) -> None:
        random = check_random_state(self.random_state)
        self.components_ = random.normal(0, 0.01, (self.n_components, columns)).astype(dtype)
        self.intercept_hidden_, self.intercept_visible_ = (
            np.zeros(self.n_components, dtype),
            np.zeros(columns, dtype),
        )
        self.h_samples_ = np.zeros((self.batch_size, self.n_components), dtype)
        self._steps, self._chain_seed = 0, int(random.randint(2**31))

    def _hidden_units(
        self, source: Any, dtype: str, threads: int, rows: Rows | None
    ) -> NDArray[Any]:
        predict = _core.predict_linear32 if dtype == "float32" else _core.predict_linear
        weights, biases = (
            np.asarray(own, dtype) for own in (self.components_, self.intercept_hidden_)
        )
        answer = _core.Output.logistic, _core.Wanted.native_outputs
        return predict(source, weights, biases, *answer, threads, rows)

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
    ) -> None:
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
        with progress_bar(self.verbose, epochs, "epoch") as progress:
            for epoch in range(1, epochs + 1):
                trainer.run(
                    update,
                    len(self.h_samples_),
                    shuffle,
                    0,
                    self._chain_seed,
                    thread_count(self.n_jobs),
                    0,
                    particles,
                )
                if progress:
                    progress(epoch)
        if not network.is_finite():
            raise ValueError("Training diverged. Scale X to lie from 0 to 1.")
        (_, weights), biases = split_layers(network.parameters().astype(dtype), network.shapes)
        self.components_, (self.intercept_visible_, self.intercept_hidden_) = (
            weights.T.copy(),
            biases,
        )
        self.h_samples_, self._steps = (
            copy_in_steps(particles.reshape(self.h_samples_.shape), dtype),
            network.steps,
        )
        if partial and self.learning_rate <= MAX_SAFE_RATE:
            return
        sample = features.read(sample_of(rows, CHECKED_ROWS))
        if 0 <= sample.min() <= sample.max() <= 1:  # otherwise it has no loss
            tolerated = tolerated_loss(math.log(2), partial)
            if not (end := self._reconstruction_loss(sample)) <= tolerated:
                advice = "Lower the learning rate."
                require_progress(start._reconstruction_loss(sample), end, tolerated, advice)

    def _reconstruction_loss(self, visible: Floats) -> float:
        """The log loss per visible unit, after going to the hidden units and back."""
        hidden = self._hidden_units((visible,), self.components_.dtype.name, 1, None)
        scores = np.einsum("ik,kj->ij", hidden, self.components_) + self.intercept_visible_
        return float(np.mean(np.logaddexp(0, scores) - visible * scores))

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


@documented
@dataclass(repr=False, eq=False)
class DeepBeliefClassifier(NetworkClassifier):
    """Stacked Boltzmann machines, each trained on the last one's units, then tuned as an MLP.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels.
    {attributes}
    """

    hidden_layer_sizes: Any = (256, 128)
    pretrain_iter: int = field(default=20, kw_only=True)
    pretrain_rate: float = field(default=0.1, kw_only=True)
    pretrain_batch_size: int = field(default=20, kw_only=True)
    learning_rate_init: float = field(default=0.003, kw_only=True)

    activation = "logistic"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NetworkClassifier._parameter_constraints,
        **HIDDEN,
        "pretrain_iter": BernoulliRBM._parameter_constraints["n_iter"],
        "pretrain_rate": BernoulliRBM._parameter_constraints["learning_rate"],
        "pretrain_batch_size": BernoulliRBM._parameter_constraints["batch_size"],
    }
    _state_names = NetworkClassifier._state_names | {"_column_ranges"}

    def _scales_as_sparse(self, table: Table) -> bool:
        """Columns that start at 0 stay sparse all the same."""
        return False

    def _measure_columns(
        self, inputs: Inputs, rows: Rows, weights: Floats | None
    ) -> RunningMoments:
        """Also keep each column's least and greatest value."""
        moments, table = super()._measure_columns(inputs, rows, weights), inputs.table
        parts = (
            table.dense_rows(own)
            for own in np.array_split(rows, 1 + len(rows) * table.shape[1] // 2**22)
            if len(own)
        )
        ends = [end for part in parts for end in (part.min(axis=0), part.max(axis=0))]
        ends += [*vars(self).get("_column_ranges", ())]
        self._column_ranges = np.array([np.min(ends, axis=0), np.max(ends, axis=0)], float)
        return moments

    def _column_scaling(self, moments: RunningMoments) -> Scaling:
        """A visible unit is a probability, so each column is scaled to lie from 0 to 1."""
        low, high = self._column_ranges
        return Scaling(low, 1 / dense_scales(low, np.where(moments.deviations > 0, high - low, 0)))

    def _begin(self, inputs: Inputs, rows: Rows, answers: Answers, raw: bool) -> None:
        super()._begin(inputs, rows, answers, raw)
        plain, threads = self._network.parameters(), thread_count(self.n_jobs)
        weights, biases = split_layers(plain, self._network.shapes)
        features = view(inputs.table, *self._scaling())
        sizes = (
            whole_sizes(self.hidden_layer_sizes, "hidden_layer_sizes") if self.pretrain_iter else []
        )
        if answers.weights is not None and np.ptp(answers.weights[rows]) > 0:
            random = np.random.default_rng(self._epoch_seed)  # a machine takes no weights
            rows = random.choice(rows, len(rows), p=weight_fractions(rows, answers.weights))
        for layer, size in enumerate(sizes):
            machine = BernoulliRBM(
                size,
                learning_rate=self.pretrain_rate,
                batch_size=self.pretrain_batch_size,
                verbose=self.verbose,
                random_state=self._epoch_seed + layer,
                n_jobs=self.n_jobs,
            )
            machine._begin(len(weights[layer]), self.dtype)
            machine._train(features, rows, self.pretrain_iter, self.shuffle)
            weights[layer][:], biases[layer][:] = machine.components_.T, machine.intercept_hidden_
            if layer + 1 < len(sizes):
                units = machine._hidden_units(features, self.dtype, threads, rows)
                features, rows = view(Table((units,))), np.arange(len(rows), dtype=np.int32)
        self._network.set(_core.Slot.values, plain)
