"""The mixture density network."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, ndtri
from sklearn.utils import Tags, check_random_state

from hornbeam import _core
from hornbeam._base.sklearn_private import Interval
from hornbeam._data.alignment import check_row_order
from hornbeam._data.scaling import Flags
from hornbeam._data.targets import Floats
from hornbeam._networks.constraints import ACTIVATION, HIDDEN
from hornbeam._networks.docstrings import documented
from hornbeam._networks.inputs import Targets
from hornbeam._networks.layered import Shape
from hornbeam._networks.layers import Layers
from hornbeam._networks.scalers import TARGET_FIELDS, StoredPart, TargetScaler
from hornbeam._networks.tasks import NetworkRegressor
from hornbeam._networks.validation import Validation


class Mixture(NamedTuple):
    """By row and component. With several targets, the last two have a third axis for them."""

    weights: Floats
    means: Floats
    deviations: Floats


class MixtureScaler(TargetScaler):
    def fold(self, weights: Floats, biases: Floats, shifts: Floats, ratios: Floats) -> None:
        count = len(biases) // (2 * len(ratios) + 1)
        shifts, ratios = np.tile(shifts, count), np.tile(ratios, count)
        means = slice(count, count + len(ratios))
        super().fold(weights[:, means], biases[means], shifts, ratios)
        biases[means.stop :] += np.log(ratios)

    def scores_of(self, targets: Flags) -> Flags | slice:
        return slice(None)  # the components are shared

    def loss_unit(self, outputs: int) -> float:
        return 1.0


@documented
@dataclass(repr=False, eq=False)
class MixtureDensityRegressor(NetworkRegressor):
    """
    An MLP that gives a mixture of Gaussians, for targets whose distribution has several peaks.
    """

    n_components: int = 5
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    learning_rate_init: float = field(default=0.003, kw_only=True)

    _parameter_constraints: ClassVar = {
        **(NetworkRegressor._parameter_constraints | HIDDEN | ACTIVATION),
        "target_loss": [Interval(Real, None, None, closed="neither"), None],
        "n_components": [Interval(Integral, 1, 2**16, closed="both")],
    }
    _target_scaler = StoredPart(MixtureScaler, *TARGET_FIELDS)

    def predict(self, X: Any) -> Floats:
        """Return the mixture's mean, which may lie between its peaks."""
        return super().predict(X)

    def predict_mixture(self, X: Any) -> Mixture:
        """Return the components' `weights`, `means` and `deviations`, with a row for each row."""
        log_weights, means, deviations = self._unpack(self._forward(X))
        scaler = self._target_scaler
        means, deviations = scaler.to_user(means), deviations * scaler.line()[1]
        if self.n_outputs_ == 1:
            means, deviations = means[..., 0], deviations[..., 0]
        return Mixture(np.exp(log_weights), means, deviations)

    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Return draws from each row's mixture: rows by `n_samples`, by targets if several."""
        weights, means, deviations = self.predict_mixture(X)
        random, rows = check_random_state(random_state), np.arange(len(weights))[:, np.newaxis]
        draws = random.random((len(weights), n_samples))
        picked = np.zeros(draws.shape, int)
        for edge in weights.cumsum(axis=1).T[:-1]:
            picked += draws >= edge[:, np.newaxis]
        return np.asarray(random.normal(means[rows, picked], deviations[rows, picked]))

    def log_likelihood(self, X: Any, y: Any) -> Floats:
        """Return the logarithm of each row's density at its y, in y's units."""
        check_row_order(X, y)
        model = self._copy()  # which a partial_fit in another thread leaves alone
        outputs = model._forward(X)
        targets = model._read_targets(y, len(outputs), None, known=True).values
        scales = np.broadcast_to(model._target_scaler.line()[1], model.n_outputs_)
        return np.asarray(model._log_densities(outputs, targets) - np.log(scales).sum())

    def _unpack(self, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        count = self._network.components
        means, spreads = outputs[:, count:].reshape(len(outputs), 2, count, -1).swapaxes(0, 1)
        deviations = _core.min_mixture_deviation + np.exp(spreads.clip(max=50))
        return log_softmax(outputs[:, :count], axis=1), means, deviations

    def _log_densities(self, outputs: Floats, targets: Any) -> Floats:
        log_weights, means, deviations = self._unpack(outputs)
        residuals = (self._target_scaler.to_network(targets)[:, np.newaxis] - means) / deviations
        by_component = -(residuals**2 / 2 + np.log(deviations * np.sqrt(2 * np.pi))).sum(axis=2)
        return np.asarray(logsumexp(log_weights + by_component, axis=1))

    def _shape(self) -> Shape:
        return Shape(self.n_features_in_, components=self.n_components)

    def _adjust_start(self, layers: Layers, random: np.random.RandomState) -> None:
        """The components start apart, each as wide as its part of the targets."""
        count, biases = self.n_components, layers[1][-1]
        layers[0][-1] *= 0.1
        means, spreads = biases[count:].reshape(2, count, -1)
        biases[:count], spreads[:] = 0, -np.log(count) / 2
        for target in means.T:
            target[:] = random.permutation(ndtri((np.arange(count) + 0.5) / count))

    def _validate(self, outputs: Floats, targets: Targets) -> Validation:
        densities = self._log_densities(outputs, targets.values)
        score = float(np.average(densities, weights=targets.weights))
        return Validation(score, -score)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
