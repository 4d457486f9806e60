"""What every supervised network shares: its parameters, and the path of `fit` and `partial_fit`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import UNUSED

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.numeric import OUTPUTS, for_many_passes, threads_for_rows
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import check_row_order
from hornbeam._data.input import Blocks, count_plain_rows, read_for_fit, read_for_predict
from hornbeam._data.rows import hold_out, weighted_rows
from hornbeam._data.scaling import MAX_UNSCALED, Flags, RunningMoments
from hornbeam._data.targets import Floats, read_weights
from hornbeam._networks.bulk import BULK_FIELDS
from hornbeam._networks.constraints import SHARED, whole_sizes
from hornbeam._networks.embedding import learn_embedding
from hornbeam._networks.inputs import Inputs, Targets, TrainingData
from hornbeam._networks.layers import (
    Layers,
    UserLayers,
    assign_layers,
    glorot_parameters,
    ntk_parameters,
    split_layers,
)
from hornbeam._networks.rescaling import learn_scale, without_wild_targets
from hornbeam._networks.scalers import (
    COLUMN_FIELDS,
    COLUMN_STATE,
    TARGET_FIELDS,
    ColumnScaler,
    StoredPart,
    TargetScaler,
)
from hornbeam._networks.training import Training
from hornbeam._networks.validation import Validation
from hornbeam._persistence.state import NETWORKS, Network


class Shape(NamedTuple):
    """What, besides its hidden layers, shapes a network. See the core's Architecture."""

    inputs: int  # of the dense layers
    backbone: _core.Backbone = _core.Backbone.none
    backbone_shape: tuple[int, ...] = ()
    components: int = 0

    @classmethod
    def embedded(cls, counts: Sequence[int]) -> "Shape":
        return cls(sum(counts), _core.Backbone.embedding, tuple(counts))


def _is_worked_example(data: TrainingData) -> bool:
    """One row of small numbers is not standardised, so that a step can be checked by hand."""
    inputs, rows, (_, values, _) = data
    if len(rows) > 1 or inputs.sequences is not None:
        return False
    numbers = np.append(inputs.table.dense_rows(rows), () if values is None else values[rows])
    return bool(np.abs(numbers).max() <= MAX_UNSCALED)


@dataclass(repr=False, eq=False, kw_only=True)
class LayeredNetwork(Estimator):
    """A network that ends in dense layers. It has two scalers, and a `Training` for each call."""

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool | str = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float = 0.0
    l1: float = 0.0
    weight_decay: float = 0.0
    target_loss: float | None = None
    standardize: bool | str = "auto"
    dtype: str = "float32"
    n_jobs: int | None = None

    # Parameters of only some networks.
    hidden_layer_sizes = cast(Any, ())
    activation = "relu"
    max_gradient = cast(float | None, None)
    n_bins = cast(int | None, None)
    parametrization = "standard"

    _column_scaler = StoredPart(ColumnScaler, *COLUMN_FIELDS)
    _target_scaler = StoredPart(TargetScaler, *TARGET_FIELDS)
    coefs_, intercepts_ = UserLayers(0), UserLayers(1)

    if TYPE_CHECKING:  # or the dataclass would take these for parameters
        n_outputs_: int = field(init=False)
        n_iter_: int = field(init=False)
        t_: int = field(init=False)
        loss_: float = field(init=False)
        loss_curve_: list[float] = field(init=False)
        best_loss_: float | None = field(init=False)
        validation_scores_: list[float] | None = field(init=False)
        best_validation_score_: float | None = field(init=False)
        _network: Network = field(init=False)
        _epoch_seed: int = field(init=False)
        _solver: str = field(init=False)  # whose moments the network holds
        _stalled: int = field(init=False)  # epochs since the last improvement
        _plateaus: int = field(init=False)  # at which the adaptive schedule lowered the rate
        _burst_end: int = field(init=False)  # see bursts.py

    _parameter_constraints = Estimator._parameter_constraints | SHARED
    _state_names = Estimator._state_names | {
        *("_network", "_epoch_seed", "_solver", "_stalled", "_plateaus", "n_iter_", "t_", "loss_"),
        *("loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"),
        *("n_outputs_", "n_layers_", "_column_bulk", "_target_bulk", *COLUMN_STATE, *TARGET_FIELDS),
        "_burst_end",
    }
    _model_name = "_network"
    # Whether `_read` and `_features` only scale a dense array, so that prediction may skip them.
    _takes_plain_rows: ClassVar[bool] = True
    __metadata_request__fit: ClassVar = {"coefs_init": UNUSED, "intercepts_init": UNUSED}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        coefs_init: Any = None,
        intercepts_init: Any = None,
    ) -> Self:
        """Train the network.

        `X_val` and `y_val` turn on early stopping on those rows, weighed by `sample_weight_val`.
        `coefs_init` and `intercepts_init` are weights to start from, shaped like `coefs_` and
        `intercepts_`.
        """
        check_row_order(X, y, sample_weight)
        check_row_order(X_val, y_val, sample_weight_val)
        resume = self.warm_start and self.__sklearn_is_fitted__()
        with self._fitting(resume) as staged:
            if (X_val is None) != (y_val is None):
                raise ValueError("X_val and y_val must be given together.")
            if X_val is None and sample_weight_val is not None:
                raise ValueError("sample_weight_val needs X_val and y_val.")
            if self.solver == "lbfgs" and (self.dropout or self.weight_decay or X_val is not None):
                raise ValueError(
                    "solver='lbfgs' supports neither dropout nor X_val nor weight_decay."
                )
            if self.n_bins and not self.standardize:
                raise ValueError("n_bins needs standardize='auto' or standardize=True.")
            data, validation = staged._read_data(X, y, sample_weight, resume, resume), None
            if X_val is not None:
                validation = staged._read_data(X_val, y_val, sample_weight_val, True, True)
                if len(validation.rows) < 2:
                    raise ValueError("X_val needs at least 2 rows.")
            elif self.early_stopping and self.solver != "lbfgs":
                random, labels = np.random.default_rng(self._seed()), data.targets.labels
                rows, held = hold_out(data.rows, self.validation_fraction, labels, random)
                data, validation = data._replace(rows=rows), data._replace(rows=held)
            if resume:
                staged._restart_optimiser()
            else:
                staged._begin(data, raw=len(data.rows) == 1 and not self.n_bins)
            if coefs_init is not None or intercepts_init is not None:
                assign_layers(staged, coefs_init, intercepts_init)
            Training(staged, data, partial=False).run(validation)
        return self

    def _can_fit_partially(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs solver='adam' or solver='sgd', not 'lbfgs'.")
        if self.n_bins or self._is_embedded():
            raise AttributeError("partial_fit needs n_bins=None, because bins come from all rows.")
        return True

    def _is_embedded(self) -> bool:
        return "_network" in vars(self) and self._network.backbone is _core.Backbone.embedding

    def _fit_partially(self, X: Any, y: Any, sample_weight: Any, known: bool) -> None:
        if self.early_stopping:
            raise ValueError(
                f"partial_fit does not support early_stopping={self.early_stopping!r}."
            )
        check_row_order(X, y, sample_weight)
        resume = self.__sklearn_is_fitted__()
        data = self._read_data(X, y, sample_weight, resume, known)
        if not resume:
            data = without_wild_targets(self, data)
            self._begin(data, raw=_is_worked_example(data))
        elif self._solver != self.solver:
            self._restart_optimiser()
        if resume and self.standardize:
            data = learn_scale(self, data)
        Training(self, data, partial=True).run()

    def _read_data(
        self, X: Any, y: Any, weights: Any, knows_X: bool, knows_y: bool
    ) -> TrainingData:
        """Check X and y against the known columns, classes and outputs, or set those."""
        inputs = self._read(X, knows_X)
        count = inputs.examples
        inputs = inputs._replace(table=for_many_passes(inputs.table, self.n_jobs))
        targets = self._read_targets(y, count, read_weights(weights, count), knows_y)
        return TrainingData(inputs, weighted_rows(count, targets.weights), targets)

    def _read(self, X: Any, known: bool) -> Inputs:
        return Inputs((read_for_predict if known else read_for_fit)(self, X))

    def _read_targets(self, y: Any, rows: int, weights: Floats | None, known: bool) -> Targets:
        raise NotImplementedError

    def _output(self) -> tuple[_core.Output, str]:
        """The core's output function, and scikit-learn's name for it."""
        raise NotImplementedError

    def _validate(self, outputs: Floats, targets: Targets) -> Validation:
        raise NotImplementedError

    def _shape(self) -> Shape:
        if self.n_bins and self._is_embedded():  # a warm start keeps the bins
            return Shape.embedded(self._network.backbone_shape)
        return Shape(self.n_features_in_)

    def _features(self, inputs: Inputs) -> _core.Features:
        if not inputs.table.sparse:
            return inputs.features(vars(self).get("_centres"), vars(self).get("_factors"))
        if self._is_embedded():  # with centres, it is read in full
            return inputs.features(*self._column_scaler.scaling)
        return self._column_scaler.view(inputs.table)

    def _begin(self, data: TrainingData, raw: bool) -> None:
        """Measure the data, and make a network with its starting weights."""
        self._begin_columns(data, raw)
        shape, embedding = self._shape(), None
        if self.n_bins and not data.inputs.table.sparse:
            features = self._features(data.inputs)
            embedding = learn_embedding(features, data.rows, data.targets.weights, self.n_bins)
            shape = Shape.embedded(embedding.counts)
        self._network, self.t_, self.loss_curve_ = self._new_network(shape), 0, []
        random = check_random_state(self.random_state)
        plain, (weights, biases) = self._starting_layers(random)
        if embedding:
            weights[0][:], biases[0][:] = embedding.units, 1
        self._network.set(_core.Slot.values, plain)
        self._epoch_seed = int(random.randint(2**31))

    def _starting_layers(self, random: np.random.RandomState) -> tuple[Floats, Layers]:
        """Draw the network's parameters, and also return views of them by layer."""
        draw = ntk_parameters if self.parametrization == "ntk" else glorot_parameters
        plain = draw(self._network, random)
        self._adjust_start(layers := split_layers(plain, self._network.shapes), random)
        return plain, layers

    def _begin_columns(self, data: TrainingData, raw: bool) -> None:
        self._column_scaler = self._column_scaler.begin(data, raw, thread_count(self.n_jobs))

    def _wake_columns(self, columns: Flags, data: TrainingData) -> None:
        """Prepare for columns that vary in this batch, and never did before."""

    def _adjust_start(self, layers: Layers, random: np.random.RandomState) -> None:
        """Change the starting weights in place, where Glorot's do not suit."""

    def _new_network(self, shape: Shape) -> Network:
        scores = shape.components * (2 * self.n_outputs_ + 1) or self.n_outputs_
        sizes = [shape.inputs, *whole_sizes(self.hidden_layer_sizes, "hidden_layer_sizes"), scores]
        self.n_layers_ = len(sizes)
        output, self.out_activation_ = self._output()
        self._stalled = self._plateaus = 0
        self._solver = self.solver
        kind = NETWORKS["float64" if self.dtype == "float64" else "float32"]
        return kind(sizes, _core.Activation[self.activation], output, *shape[1:])

    def _restart_optimiser(self) -> None:
        old, self._network = self._network, self._new_network(self._shape())
        if (self._network.shapes, self._network.backbone) != (old.shapes, old.backbone):
            raise ValueError(
                f"warm_start needs the same layers: they were {old.shapes}, "
                f"now {self._network.shapes}."
            )
        self._network.set(_core.Slot.values, old.parameters())

    @contextmanager
    def _changing_layers(self) -> Iterator[Layers]:
        """Yield the weights and biases to change in place. They then go into a new network."""
        network = self._network.copy()
        plain = network.parameters()
        yield split_layers(plain, network.shapes)
        network.set(_core.Slot.values, plain)
        self._network = network

    def _forward(
        self, X: Any, wanted: _core.Wanted = OUTPUTS, line: Floats | None = None
    ) -> NDArray[Any]:
        self._require_fitted()
        fitted = self.__dict__
        source: _core.Features | Blocks
        if self._takes_plain_rows and (rows := count_plain_rows(fitted, X)):
            source, centres, factors = (X,), fitted.get("_centres"), fitted.get("_factors")
        else:
            inputs = self._read(X, True)
            rows, source, centres, factors = (
                inputs.table.shape[0],
                self._features(inputs),
                None,
                None,
            )
        threads = threads_for_rows(rows, self._derive("cost", self._row_cost), self.n_jobs)
        return self._network.predict(source, wanted, threads, None, line, centres, factors)

    def _row_cost(self) -> int:
        """About the multiply-adds for a row of the table."""
        reuses = self._network.backbone is _core.Backbone.convolution
        return self._network.size * (self.n_features_in_ if reuses else 1)

    def _check_state(self) -> None:
        fitted = vars(self)
        if not isinstance(network := fitted.get("_network"), Network):
            raise ValueError("Damaged model: it has no network.")
        outputs, count = network.sizes[-1], network.components
        is_direct = network.backbone is _core.Backbone.none and "widths_" not in fitted
        is_direct |= self._is_embedded()
        inputs = len(network.backbone_shape) if self._is_embedded() else network.sizes[0]
        if (outputs // count // 2 if count else outputs) != fitted.get("n_outputs_") or (
            is_direct and inputs != fitted.get("n_features_in_")
        ):
            raise ValueError("Damaged model: its layers do not match its columns or outputs.")
        columns, fields = fitted.get("n_features_in_"), len(RunningMoments._fields)
        for name, shape, kind in (
            ("_centres", (columns,), "columns"),
            ("_factors", (columns,), "columns"),
            ("_column_moments", (fields, columns), "columns"),
            ("_target_moments", (fields, self.n_outputs_), "outputs"),
            ("_column_bulk", (BULK_FIELDS, columns), "columns"),
            ("_target_bulk", (BULK_FIELDS, self.n_outputs_), "outputs"),
            ("_target_range", (2, self.n_outputs_), "outputs"),
        ):
            if fitted.get(name) is not None and np.shape(fitted[name]) != shape:
                raise ValueError(f"Damaged model: its scaling does not match its {kind}.")
