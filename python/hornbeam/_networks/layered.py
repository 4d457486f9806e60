"""A network that ends in dense layers: its `fit`, its starting weights, and `coefs_`."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.numeric import OUTPUTS, threads_to_predict
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import check_row_order
from hornbeam._data.input import read_for_fit, read_for_predict
from hornbeam._data.rows import Rows, hold_out, sample_of, weighted_rows
from hornbeam._data.scaling import MAX_UNSCALED, RunningMoments
from hornbeam._data.targets import Floats, read_weights
from hornbeam._networks.divergence import MIN_GUESSING_LOSS, require_progress, tolerated_loss
from hornbeam._networks.inputs import Answers, Inputs
from hornbeam._networks.rescaling import learn_scale
from hornbeam._networks.standardised import StandardisedNetwork
from hornbeam._networks.stopping import Validation
from hornbeam._networks.training import DIVERGENCE_ADVICE, Trainer
from hornbeam._networks.units import Layers, Units, split_layers
from hornbeam._persistence.state import NETWORKS, Network

# The constraints of parameters that only some networks have.
HIDDEN: dict[str, list[Any]] = {
    "hidden_layer_sizes": ["array-like", Interval(Integral, 1, None, closed="left")]
}
ACTIVATION: dict[str, list[Any]] = {
    "activation": [StrOptions({"identity", "logistic", "tanh", "relu"})]
}
REGRESSION_LOSS: dict[str, list[Any]] = {"loss": [StrOptions({"squared_error", "poisson"})]}

# The rows on which a trained network's loss is first checked, after `fit` and after a batch.
CHECKED_ROWS = 512, 32
# The epochs or batches whose mean loss is a network's present error.
RECENT_LOSSES = 20


class Body(NamedTuple):
    """What, besides its hidden layers, shapes a network. See the core's Architecture."""

    inputs: int  # of the dense layers
    backbone: _core.Backbone = _core.Backbone.none
    backbone_shape: tuple[int, ...] = ()
    components: int = 0


def whole_sizes(sizes: Any, name: str) -> list[int]:
    found: list[int] = np.ravel(sizes).tolist()
    if not all(isinstance(size, int) and 0 < size <= _core.max_columns for size in found):
        raise ValueError(
            f"{name} must be > 0, whole and at most {_core.max_columns:,}, got {found}."
        )
    return found


def _is_worked_example(inputs: Inputs, rows: Rows, answers: Answers) -> bool:
    """One row of small numbers is not standardised, so that a step can be checked by hand."""
    if len(rows) > 1 or inputs.sequences is not None:
        return False
    targets = () if answers.targets is None else answers.targets[rows]
    return bool(np.abs(np.append(inputs.table.dense_rows(rows), targets)).max() <= MAX_UNSCALED)


class LayerList(list[Floats]):
    """Read-only copies of the layers' arrays. Replacing one writes them back to the model."""

    def __init__(self, arrays: Iterable[Floats], write: Callable[[list[Floats]], None]) -> None:
        super().__init__(arrays)
        self._write = write

    def __setitem__(self, index: Any, value: Any) -> None:
        changed = list(self)
        changed[index] = value
        self._write(changed)
        super().__setitem__(index, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class LayeredNetwork(StandardisedNetwork):
    hidden_layer_sizes: Any = ()
    activation = "relu"
    n_outputs_: int
    _score_offsets: Floats | None
    _score_scales: Floats | None
    _target_moments: Floats | None = None  # a RunningMoments, if the targets are standardised

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **StandardisedNetwork._parameter_constraints,
        "warm_start": ["boolean"],
        "early_stopping": ["boolean", StrOptions({"loss"})],
        "validation_fraction": [Interval(Real, 0, 1, closed="left")],
        "standardize": [StrOptions({"auto"}), "boolean"],
        "dtype": [StrOptions(set(NETWORKS))],
    }
    _state_names = StandardisedNetwork._state_names | {
        *("_score_offsets", "_score_scales", "_target_moments"),
        *("n_outputs_", "n_layers_", "out_activation_"),
    }
    __metadata_request__fit: ClassVar = {"coefs_init": UNUSED, "intercepts_init": UNUSED}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        coefs_init: Any = None,
        intercepts_init: Any = None,
    ) -> Self:
        """Train the network.

        `X_val` and `y_val` turn on early stopping with those rows. `coefs_init` and
        `intercepts_init` are weights to start from, shaped like `coefs_` and `intercepts_`.
        """
        check_row_order(X, y, sample_weight)
        check_row_order(X_val, y_val)
        resume = self.warm_start and self.__sklearn_is_fitted__()
        with self._fitting(resume) as staged:
            if (X_val is None) != (y_val is None):
                raise ValueError("X_val and y_val must be given together.")
            if self.solver == "lbfgs" and (self.dropout > 0 or X_val is not None):
                raise ValueError("solver='lbfgs' supports neither dropout nor X_val.")
            inputs = staged._read(X, resume)
            answers = staged._read_answers(y, inputs.examples, sample_weight, known=resume)
            rows, held = weighted_rows(inputs.examples, answers.weights), None
            if self.early_stopping and X_val is None and self.solver != "lbfgs":
                random = np.random.default_rng(self._seed())
                rows, held = hold_out(rows, self.validation_fraction, answers.labels, random)
            if resume:
                staged._restart_optimiser()
            else:
                staged._begin(inputs, rows, answers, raw=len(rows) == 1)
            if coefs_init is not None or intercepts_init is not None:
                staged._assign(coefs_init, intercepts_init)

            validate = None
            if X_val is not None:
                own = staged._read(X_val, True)
                if own.examples < 2:
                    raise ValueError("X_val needs at least 2 rows.")
                validate = staged._validator(
                    own, staged._read_answers(y_val, own.examples, None, True), None
                )
            elif held is not None:
                validate = staged._validator(inputs, answers, held)
            staged._train(inputs, rows, answers, validate, partial=False)
        return self

    def _can_fit_partially(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs solver='adam' or solver='sgd', not 'lbfgs'.")
        return True

    def _fit_partially(self, X: Any, y: Any, sample_weight: Any, known: bool) -> None:
        if self.early_stopping:
            raise ValueError(
                f"partial_fit does not support early_stopping={self.early_stopping!r}."
            )
        check_row_order(X, y, sample_weight)
        resume = self.__sklearn_is_fitted__()
        inputs = self._read(X, resume)
        answers = self._read_answers(y, inputs.examples, sample_weight, known)
        rows = weighted_rows(inputs.examples, answers.weights)
        if resume and self._solver != self.solver:
            self._restart_optimiser()
        elif resume:
            self._network = self._network.copy()
        else:
            self._begin(inputs, rows, answers, raw=_is_worked_example(inputs, rows, answers))
        if resume and self.standardize:
            learn_scale(self, inputs, rows, answers)
        self._train(inputs, rows, answers, None, partial=True)

    def _read(self, X: Any, known: bool) -> Inputs:
        return Inputs((read_for_predict if known else read_for_fit)(self, X))

    def _body(self) -> Body:
        return Body(self.n_features_in_)

    def _adjust_start(self, layers: Layers, random: np.random.RandomState) -> None:
        """Change the starting weights in place, where Glorot's do not suit."""

    def _read_answers(self, y: Any, rows: int, sample_weight: Any, known: bool) -> Answers:
        """Read y. Unless the classes or outputs are `known` already, set them."""
        return self._read_target(y, rows, read_weights(sample_weight, rows), known)

    def _read_target(self, y: Any, rows: int, weights: Floats | None, known: bool) -> Answers:
        raise NotImplementedError

    def _output(self) -> tuple[_core.Output, str]:
        """The core's output function, and scikit-learn's name for it."""
        raise NotImplementedError

    def _begin_targets(self, answers: Answers, rows: Rows, raw: bool) -> None:
        """Set the offsets and scales of the scores, if they need any."""

    def _learn_target_scale(self, answers: Answers, rows: Rows, repeats: int) -> None:
        """Take in a later batch's targets, without changing the network's function."""

    def _as_targets(self, outputs: Floats) -> Floats:
        """The targets that these outputs would fit best."""
        return outputs

    def _to_network_units(self, targets: Floats) -> Floats:
        return targets

    def _validate(self, outputs: Floats, answers: Answers) -> Validation:
        raise NotImplementedError

    def _new_network(self) -> Network:
        body = self._body()
        scores = body.components * (2 * self.n_outputs_ + 1) or self.n_outputs_
        sizes = [body.inputs, *whole_sizes(self.hidden_layer_sizes, "hidden_layer_sizes"), scores]
        self.n_layers_ = len(sizes)
        output, self.out_activation_ = self._output()
        self._stalled = self._plateaus = 0
        self._solver = self.solver
        return NETWORKS[self.dtype](sizes, _core.Activation[self.activation], output, *body[1:])

    def _begin(self, inputs: Inputs, rows: Rows, answers: Answers, raw: bool) -> None:
        self._score_offsets = self._score_scales = self._target_moments = None
        self._begin_columns(inputs, rows, answers.weights, raw)
        self._network = self._new_network()
        if self.standardize:
            self._begin_targets(answers, rows, raw)
        self.t_, self.loss_curve_ = 0, []

        # Glorot's uniform draws, in scikit-learn's order.
        random = check_random_state(self.random_state)
        plain = random.random_sample(self._network.size)
        layers = split_layers(plain, self._network.shapes)
        for weights, biases in zip(*layers, strict=True):
            bound = math.sqrt((2 if self.activation == "logistic" else 6) / sum(weights.shape))
            for part in (weights, biases):
                part *= 2 * bound
                part -= bound
        self._adjust_start(layers, random)
        self._network.set(_core.Slot.values, plain)
        self._epoch_seed = int(random.randint(2**31))

    def _restart_optimiser(self) -> None:
        old, self._network = self._network, self._new_network()
        if (self._network.shapes, self._network.backbone) != (old.shapes, old.backbone):
            raise ValueError(
                f"warm_start needs the same layers: they were {old.shapes}, "
                f"now {self._network.shapes}."
            )
        self._network.set(_core.Slot.values, old.parameters())

    def _validator(
        self, inputs: Inputs, answers: Answers, rows: Rows | None
    ) -> Callable[[], Validation]:
        features, threads = self._features(inputs), thread_count(self.n_jobs)
        if rows is not None:
            answers = Answers(*(None if part is None else part[rows] for part in answers))  # type: ignore[arg-type]
        return lambda: self._validate(
            self._network.predict(features, OUTPUTS, threads, rows), answers
        )

    def _train(
        self,
        inputs: Inputs,
        rows: Rows,
        answers: Answers,
        validate: Callable[[], Validation] | None,
        partial: bool,
    ) -> None:
        features = self._features(inputs)
        trainer = self._trainer(features, rows, answers)
        if self.solver == "lbfgs":  # whose every step lowers the loss
            weights = answers.weights
            self._run_lbfgs(trainer, len(rows) if weights is None else float(weights.sum()))
            return
        start = self._network.copy()
        self._run_epochs(trainer, len(rows), validate, partial)
        self._require_progress(start, features, rows, answers, partial)

    def _trainer(
        self, features: _core.Features, rows: Rows, answers: Answers, network: Network | None = None
    ) -> Trainer:
        labels, targets, weights = answers
        flat = None if targets is None else self._to_network_units(targets).ravel()
        return (network or self._network).trainer(features, labels, flat, weights, rows)

    def _mean_loss(self, inputs: Inputs, rows: Rows, answers: Answers) -> float:
        """In the network's units, without penalties."""
        trainer = self._trainer(self._features(inputs), rows, answers)
        return trainer.evaluate(self._network.parameters(), thread_count(self.n_jobs))[0]

    def _noise(self) -> float:
        """A rise in the loss that is about as large as the network's present error."""
        return 2 * float(np.mean(self.loss_curve_[-RECENT_LOSSES:] or 0)) / self._loss_unit()

    def _require_progress(
        self, start: Network, features: _core.Features, rows: Rows, answers: Answers, partial: bool
    ) -> None:
        """Raise ValueError if the network is far worse than its `start`, which this overwrites."""
        lowest = tolerated_loss(MIN_GUESSING_LOSS, partial)
        looks_well = self.loss_ / self._loss_unit() <= lowest
        if looks_well and self._takes_small_steps(partial):
            return
        first, last = start.parameters(), self._network.parameters()
        threads = thread_count(self.n_jobs)

        def loss(parameters: Floats, rows: Rows) -> float:
            return self._trainer(features, rows, answers, start).evaluate(parameters, threads)[0]

        # The last epoch's own loss does not show what its last steps did.
        if looks_well and loss(last, sample_of(rows, CHECKED_ROWS[partial])) <= lowest:
            return
        guessing = loss(np.zeros_like(last), rows)
        if (
            partial
            and len(self.loss_curve_) > 1
            and self._factors is None
            and self._score_scales is None
        ):
            # Where the data are not standardised, the first loss shows what is usual.
            guessing = max(guessing, self.loss_curve_[0] / self._loss_unit())
        tolerated = tolerated_loss(guessing, partial)
        if not (end := loss(last, rows)) <= tolerated:
            require_progress(loss(first, rows), end, tolerated, DIVERGENCE_ADVICE)

    def _forward(
        self, X: Any, wanted: _core.Wanted = OUTPUTS, line: Floats | None = None
    ) -> NDArray[Any]:
        self._require_fitted()
        inputs = self._read(X, True)
        threads = threads_to_predict(
            inputs.table, self._derive("cost", self._row_cost), self.n_jobs
        )
        return self._network.predict(self._features(inputs), wanted, threads, None, line)

    def _row_cost(self) -> int:
        """About the multiply-adds for a row of the table."""
        reuses = self._network.backbone is _core.Backbone.convolution
        return self._network.size * (self.n_features_in_ if reuses else 1)

    def _units(self) -> Units:
        """A backbone's weights, and a mixture's, stay in standardised units."""
        is_dense, is_plain = (
            self._network.backbone is _core.Backbone.none,
            not self._network.components,
        )
        return Units(
            self._centres if is_dense else None,
            self._factors if is_dense else None,
            self._score_offsets if is_plain else None,
            self._score_scales,
        )

    def _user_layers(self) -> Layers:
        model = self._copy()  # which a partial_fit in another thread leaves alone

        def convert() -> Layers:
            plain = model._network.parameters()
            model._units().to_user(plain, model._network.shapes)
            plain.flags.writeable = False
            return split_layers(plain, model._network.shapes)

        check_is_fitted(model)
        return model._derive("layers", convert)

    def _assign(self, coefs: Any, intercepts: Any) -> None:
        """Replace the weights, the biases or both, given in the user's units."""
        check_is_fitted(self)
        network = self._network.copy()
        plain = network.parameters()
        self._units().to_user(plain, network.shapes)
        for name, given, own in zip(
            ("coefs", "intercepts"),
            (coefs, intercepts),
            split_layers(plain, network.shapes),
            strict=True,
        ):
            if given is None:
                continue
            shapes, expected = [np.shape(part) for part in given], [part.shape for part in own]
            if shapes != expected:
                raise ValueError(f"The given {name} have shapes {shapes}, not {expected}.")
            for part, value in zip(own, given, strict=True):
                part[...] = value
        self._units().to_network(plain, network.shapes)
        network.set(_core.Slot.values, plain)
        if not network.is_finite():
            raise ValueError("The given weights must be finite.")
        self._network = network
        self.__dict__.pop("_derived", None)

    @property
    def coefs_(self) -> list[Floats]:
        """Each layer's weights, inputs by outputs, in the units of the user's X and y."""
        return LayerList(self._user_layers()[0], lambda coefs: self._assign(coefs, None))

    @coefs_.setter
    def coefs_(self, coefs: Any) -> None:
        self._assign(coefs, None)

    @property
    def intercepts_(self) -> list[Floats]:
        """Each layer's biases, in the units of the user's X and y."""
        return LayerList(self._user_layers()[1], lambda biases: self._assign(None, biases))

    @intercepts_.setter
    def intercepts_(self, intercepts: Any) -> None:
        self._assign(None, intercepts)

    def _check_state(self) -> None:
        fitted = vars(self)
        if not isinstance(network := fitted.get("_network"), Network):
            raise ValueError("Damaged model: it has no network.")
        outputs, count = network.sizes[-1], network.components
        is_direct = network.backbone is _core.Backbone.none and "widths_" not in fitted
        if (outputs // count // 2 if count else outputs) != fitted.get("n_outputs_") or (
            is_direct and network.sizes[0] != fitted.get("n_features_in_")
        ):
            raise ValueError("Damaged model: its layers do not match its columns or outputs.")
        targets = fitted.get("_target_moments")
        if targets is not None and np.shape(targets) != (
            len(RunningMoments._fields),
            self.n_outputs_,
        ):
            raise ValueError("Damaged model: its scaling does not match its outputs.")
        super()._check_state()
