import enum
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_Blocks = tuple[Any, ...]
_Indices = NDArray[np.int64]
_Lookup = tuple[int, dict[Any, int], float, float, float]
_Floats = NDArray[np.float64]
_Rows = NDArray[np.int32]
_Seeds = NDArray[np.uint32]

version: str
compiler: str
openmp_version: int
max_rows: int
max_paired_classes: int
max_categories: int
max_columns: int

def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def use_instruction_set(name: str) -> None: ...
def openmp_thread_limit() -> int: ...
def tree_seeds(seed: int, count: int) -> _Seeds: ...
def expected_path_length(rows: int) -> float: ...
def weighted_medians(values: _Floats, weights: _Floats, threads: int) -> _Floats: ...

class Criterion(enum.Enum):
    gini = 0
    entropy = 1
    misclassification = 2
    squared_error = 3
    absolute_error = 4
    poisson = 5

class Method(enum.Enum):
    best = 0
    random = 1
    isolating = 2
    gain = 3
    gain_ratio = 4

class SearchStrategy(enum.Enum):
    automatic = 0
    pairs = 1
    buckets = 2

class TreeSettings:
    criterion: Criterion
    method: Method
    strategy: SearchStrategy
    max_depth: int
    max_leaf_nodes: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    ccp_alpha: float
    level_penalty: float
    monotonic_cst: list[int]
    class_weights: list[float]
    balances_sample: bool
    confidence: float
    confidence_deviations: float
    raises_subtrees: bool

class TrainingSet:
    @staticmethod
    def with_labels(
        blocks: _Blocks,
        categories: list[int],
        method: Method,
        labels: NDArray[np.int32],
        classes: list[int],
        threads: int,
    ) -> TrainingSet: ...
    @staticmethod
    def with_targets(
        blocks: _Blocks,
        categories: list[int],
        method: Method,
        targets: _Floats,
        outputs: int,
        threads: int,
    ) -> TrainingSet: ...
    @staticmethod
    def to_isolate(
        blocks: _Blocks, categories: list[int], rows: _Rows, threads: int
    ) -> TrainingSet: ...

class Sampler:
    def __init__(
        self, rows: int, weights: _Floats | None, draws: int, replace: bool = True
    ) -> None: ...
    def draw(self, seeds: _Seeds) -> _Rows: ...

class Grower:
    def __init__(self, data: TrainingSet, settings: TreeSettings) -> None: ...
    def grow(
        self,
        sampler: Sampler,
        seeds: _Seeds,
        columns: _Rows | None,
        threads: int,
        progress: Callable[[int], object] | None,
    ) -> Forest: ...
    def columns_with_missing(self) -> list[int]: ...
    def grow_one(self, sampler: Sampler, seed: int, threads: int) -> tuple[Forest, _Indices]: ...

class Task:
    def __init__(
        self,
        columns: int,
        classes: int,
        criterion: Criterion,
        outputs: int,
        multiway: bool,
        categories: list[int],
    ) -> None: ...
    @property
    def columns(self) -> int: ...
    @property
    def classes(self) -> int: ...
    @property
    def criterion(self) -> Criterion: ...
    @property
    def outputs(self) -> int: ...
    @property
    def multiway(self) -> bool: ...
    @property
    def categories(self) -> list[int]: ...

class Forest:
    @staticmethod
    def join(parts: Sequence[Forest]) -> Forest: ...
    @staticmethod
    def from_arrays(task: Task, arrays: dict[str, NDArray[Any]], threads: int) -> Forest: ...
    def to_arrays(self, threads: int) -> dict[str, NDArray[Any]]: ...
    @property
    def task(self) -> Task: ...
    def __len__(self) -> int: ...
    @property
    def largest_tree(self) -> int: ...
    def tree(self, index: int) -> Forest: ...
    def loss_rises(
        self,
        blocks: _Blocks,
        targets: _Floats,
        weights: _Floats | None,
        sampler: Sampler,
        seeds: _Seeds,
        threads: int,
    ) -> _Floats: ...
    def partial_dependence(self, grid: _Blocks, places: _Rows) -> _Floats: ...
    def importances(self, threads: int) -> _Floats: ...

_Ensemble = tuple[Any, ...]  # a TreeEnsemble

def ensemble_scores(ensemble: _Ensemble, blocks: _Blocks, /) -> _Floats: ...
def ensemble_classes(
    ensemble: _Ensemble, blocks: _Blocks, class_counts: Sequence[int], /
) -> _Indices: ...
def ensemble_leaves(ensemble: _Ensemble, blocks: _Blocks, /) -> _Indices: ...
def ensemble_leaf_values(ensemble: _Ensemble, blocks: _Blocks, /) -> _Floats: ...
def ensemble_shap_values(ensemble: _Ensemble, blocks: _Blocks, threads: int, /) -> _Floats: ...
def out_of_bag_scores(
    ensemble: _Ensemble, blocks: _Blocks, sampler: Sampler, seeds: _Seeds, threads: int, /
) -> tuple[_Floats, _Indices]: ...

class RunningMedians:
    def __init__(self, rows: int) -> None: ...
    def add(self, values: _Floats, weight: float, threads: int) -> _Floats: ...

class Nodes:
    def __init__(self, forest: Forest, index: int = 0) -> None: ...
    def __len__(self) -> int: ...
    def arrays(self) -> dict[str, NDArray[Any]]: ...
    def values(self) -> _Floats: ...
    def paths(self, leaves: _Indices) -> tuple[_Indices, _Rows]: ...
    def children(self, node: int) -> list[int]: ...
    def categories(self, node: int) -> list[int]: ...
    def pruning_alphas(self) -> _Floats: ...
    def pruned_by_complexity(self, alpha: float) -> Forest: ...
    def pruned_by_costs(self, costs: _Floats) -> Forest: ...

class LeafTargets:
    def __init__(
        self, leaves: _Rows, targets: _Floats, weights: _Floats | None, threads: int
    ) -> None: ...
    def predict(self, leaves: _Indices, fractions: _Floats, threads: int) -> _Floats: ...

class Features:
    def __init__(
        self, blocks: _Blocks, centres: _Floats | None, factors: _Floats | None
    ) -> None: ...
    def is_within(self, rows: NDArray[np.int32], limit: float) -> bool: ...
    def group(self, firsts: _Rows, lengths: _Rows) -> None: ...
    def read(self, rows: _Rows) -> _Floats: ...
    def column_sums(self, rows: _Rows, weights: _Floats, threads: int) -> _Floats: ...
    def squared_norms(self, rows: _Rows, threads: int) -> _Floats: ...
    def gram(
        self,
        rows: _Rows,
        weights: _Floats | None,
        single: bool,
        threads: int,
        targets: _Floats | None = None,
    ) -> _Floats: ...
    def project(
        self, rows: _Rows, targets: _Floats, width: int, squared: bool, threads: int
    ) -> _Floats: ...

class Wanted(enum.IntEnum):
    outputs = 0
    native_outputs = 1
    probabilities = 2
    classes = 3
    single_outputs = 4
    means = 5

def best_columns(scores: NDArray[Any], /) -> _Indices: ...
def exponentiate(values: _Floats) -> None: ...
def logistic(scores: _Floats, /) -> _Floats: ...
def softmax(logarithms: _Floats, /) -> _Floats: ...
def match_categories(column: _Blocks, categories: _Floats, numbers: _Rows, /) -> _Rows | None: ...
def renumber_codes(codes: NDArray[Any], /) -> tuple[_Rows, _Indices]: ...
def read_records(
    records: Any,
    names: NDArray[Any],
    lookups: Sequence[_Lookup],
    absent_is_missing: bool,
    declines_new: bool,
    /,
) -> _Floats | None: ...

sum_rounding: float
float32_sum_rounding: float

class Activation(enum.Enum):
    identity = 0
    relu = 1
    logistic = 2
    tanh = 3
    selu = 4
    mish = 5

class Output(enum.IntEnum):
    linear = 0
    logistic = 1
    logistic_squared = 2
    softmax = 3
    poisson = 4

class Optimiser(enum.Enum):
    adam = 0
    momentum = 1
    nesterov = 2
    plain = ...

class Slot(enum.Enum):
    values = 0
    means = 1
    squares = 2

class Update:
    def __init__(
        self,
        *,
        optimiser: Optimiser,
        rate: float,
        decay: float,
        square_decay: float,
        epsilon: float,
        l2: float,
        l1: float,
        shrinkage: float = 0,
    ) -> None: ...
    @property
    def rate(self) -> float: ...

class _Trainer:
    def run(
        self,
        update: Update,
        batch_size: int,
        shuffle: bool,
        dropout: float,
        seed: int,
        threads: int,
        max_gradient: float = 0,
        particles: _Floats | None = None,
        bfloat16: bool = False,
        schedule: _Floats | None = None,
        layer_rates: _Floats | None = None,
    ) -> float: ...
    def evaluate(self, parameters: _Floats, threads: int) -> tuple[float, _Floats]: ...

class Trainer32(_Trainer): ...
class Trainer64(_Trainer): ...

class Backbone(enum.Enum):
    none = ...
    convolution = ...
    rnn = ...
    lstm = ...
    boltzmann = ...
    embedding = ...

min_mixture_deviation: float

def has_bfloat16() -> bool: ...
def copy_by_rows(blocks: Any, dtype: np.dtype[Any], threads: int) -> NDArray[Any]: ...
def layer_shapes(
    sizes: Sequence[int], backbone: Backbone, backbone_shape: Sequence[int]
) -> list[tuple[int, int]]: ...

class _Network:
    backbone: Backbone
    backbone_shape: list[int]
    components: int
    shapes: list[tuple[int, int]]
    steps: int
    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation,
        output: Output,
        backbone: Backbone = ...,
        backbone_shape: Sequence[int] = (),
        components: int = 0,
    ) -> None: ...
    def copy(self) -> Self: ...
    @property
    def sizes(self) -> list[int]: ...
    @property
    def activation(self) -> Activation: ...
    @property
    def output(self) -> Output: ...
    @property
    def size(self) -> int: ...
    def get(self, slot: Slot) -> _Floats | None: ...
    def set(self, slot: Slot, plain: _Floats) -> None: ...
    def parameters(self) -> _Floats: ...
    def is_finite(self) -> bool: ...
    def predict(
        self,
        source: Features | _Blocks,
        wanted: Wanted,
        threads: int,
        rows: _Rows | None,
        line: _Floats | None = None,
        centres: _Floats | None = None,
        factors: _Floats | None = None,
    ) -> NDArray[Any]: ...
    def trainer(
        self,
        features: Features,
        labels: _Rows | None,
        targets: _Floats | None,
        weights: _Floats | None,
        rows: _Rows,
    ) -> Trainer32 | Trainer64: ...

class Network32(_Network): ...
class Network64(_Network): ...

class Actor:
    def __init__(
        self,
        network: Network32,
        environments: int,
        capacity: int = 0,
        max_repeat: int = 1,
        seed: int = 0,
    ) -> None: ...
    def begin(self, environment: int, observation: object, /) -> None: ...
    def act(self, epsilon: float, /) -> list[int]: ...
    def record(
        self, environment: int, observation: object, reward: float, is_terminal: bool, /
    ) -> None: ...
    def rescale(self, centres: _Floats, factors: _Floats, /) -> None: ...
    def latest(self, since: int, /) -> tuple[_Floats, _Floats, int]: ...

class QLearner:
    def __init__(
        self,
        actor: Actor,
        gamma: float,
        return_steps: int,
        batch_size: int,
        max_gradient: float,
        seed: int,
    ) -> None: ...
    def learn(
        self, steps: int, rate: float, reward_factor: float, tolerance: float, threads: int, /
    ) -> bool: ...
    def update_target(self) -> None: ...

class SgdLoss(enum.Enum):
    perceptron = 0
    hinge = 1
    squared_hinge = 2
    log_loss = 3
    modified_huber = 4
    squared_error = 5
    huber = 6
    epsilon_insensitive = 7
    squared_epsilon_insensitive = 8

class SgdRule(enum.Enum):
    gradient = 0
    pa1 = 1
    pa2 = 2

class SgdSettings:
    def __init__(
        self,
        *,
        loss: SgdLoss,
        epsilon: float,
        rule: SgdRule,
        delay: float,
        power: float,
        l2: float,
        l1: float,
        intercept_rate: float,
        average_from: float,
        shuffle: bool,
    ) -> None: ...

class SgdTrainer:
    def __init__(
        self,
        features: Features,
        rows: _Rows,
        targets: _Floats,
        weights: _Floats | None,
        settings: SgdSettings,
    ) -> None: ...
    def add_unit(
        self, start: _Floats, label: float, positive_weight: float, negative_weight: float
    ) -> None: ...
    def run_epoch(
        self, rates: Sequence[float], step: float, seed: int, threads: int
    ) -> list[float]: ...
    def shortened_steps(self) -> int: ...
    def coefficients(self, sums: bool) -> _Floats: ...

class Design:
    @staticmethod
    def of_gram(flat: _Floats, size: int) -> Design: ...
    @staticmethod
    def of_columns(
        features: Features, rows: _Rows, roots: _Floats, means: _Floats, threads: int
    ) -> Design: ...
    def with_row(self, row: _Floats) -> Design: ...
    def squared_norms(self) -> _Floats: ...
    def descend(
        self,
        target: _Floats,
        start: _Floats,
        l1: _Floats,
        l2: _Floats,
        positive: bool,
        tolerance: float,
        max_sweeps: int,
        threads: int,
    ) -> tuple[_Floats, int, float, bool]: ...

class LogLoss:
    def __init__(
        self,
        features: Features,
        centres: _Floats | None,
        factors: _Floats | None,
        rows: _Rows,
        labels: _Rows,
        fractions: _Floats,
        outputs: int,
        single: bool,
    ) -> None: ...
    def evaluate(self, model: _Floats, threads: int) -> _Floats: ...
    def probabilities(self, model: _Floats, threads: int) -> _Floats: ...

def normal_equations(
    blocks: _Blocks,
    rows: _Rows,
    fractions: _Floats,
    targets: _Floats,
    is_even: bool,
    centred: bool,
    single: bool,
    threads: int,
) -> tuple[_Floats, ...]: ...
def sparse_sums(
    features: Features, rows: _Rows, weights: _Floats, amounts: _Floats, threads: int
) -> _Floats: ...
def solve_sparse(
    features: Features,
    rows: _Rows,
    weights: _Floats,
    means: _Floats,
    l2: float,
    preconditioner: _Floats,
    right: _Floats,
    squared_norm: float | None,
    tolerance: float,
    max_steps: int,
    threads: int,
) -> tuple[_Floats, int, bool]: ...
def project_residuals(
    features: Features,
    rows: _Rows,
    weights: _Floats,
    targets: _Floats,
    coefficients: _Floats,
    threads: int,
) -> _Floats: ...
def row_products(
    blocks: _Blocks,
    centres: _Floats,
    factors: _Floats,
    rows: _Rows,
    single: bool,
    threads: int,
) -> _Floats: ...
def fit_crammer_singer(
    features: Features,
    factors: _Floats,
    labels: _Rows,
    classes: int,
    costs: _Floats,
    settings: MarginSettings,
    seed: int,
) -> tuple[_Floats, int, bool]: ...
def sample_terms(
    rows: _Rows,
    probabilities: _Floats,
    fractions: _Floats,
    squared_norms: _Floats,
    by_pair: bool,
    size: float,
    threads: int,
) -> list[tuple[_Rows, _Floats]]: ...
def predict_linear(
    source: Features | _Blocks,
    coefficients: NDArray[Any],
    intercepts: NDArray[Any] | float,
    output: Output,
    wanted: Wanted,
    threads: int,
    rows: _Rows | None,
    /,
) -> NDArray[Any]: ...
def predict_linear32(
    source: Features | _Blocks,
    coefficients: NDArray[Any],
    intercepts: NDArray[Any] | float,
    output: Output,
    wanted: Wanted,
    threads: int,
    rows: _Rows | None,
    /,
) -> NDArray[Any]: ...

class MarginLoss(enum.Enum):
    hinge = 0
    squared_hinge = 1
    logistic = 2

class MarginSolver(enum.Enum):
    dual = 0
    newton_by_rows = 1
    newton_by_gradients = 2
    newton_by_columns = 3

class MarginSettings:
    loss: MarginLoss
    is_l1: bool
    constant: float
    def __init__(
        self,
        *,
        loss: MarginLoss,
        is_l1: bool,
        constant: float,
        penalises_constant: bool,
        tolerance: float,
        max_steps: int,
    ) -> None: ...

def fit_margins(
    features: Features,
    labels: NDArray[np.int32],
    positive_weights: _Floats,
    negative_weights: _Floats,
    first_label: int,
    models: int,
    solver: MarginSolver,
    settings: MarginSettings,
    seed: int,
    threads: int,
    progress: Callable[[int], object] | None,
) -> list[tuple[_Floats, int, bool]]: ...

class KernelKind(enum.Enum):
    linear = 0
    rbf = 1
    poly = 2
    sigmoid = 3
    precomputed = 4

class KernelFunction:
    def __init__(self, kind: KernelKind, gamma: float, coef0: float, degree: int) -> None: ...

class SolverSettings:
    def __init__(
        self,
        function: KernelFunction,
        *,
        tolerance: float,
        max_steps: int,
        cache_bytes: float,
        shrinks: bool,
        epsilon: float = 0,
    ) -> None: ...

def fit_machines(
    features: Features,
    rows: _Rows,
    class_sizes: NDArray[np.int32],
    bounds: _Floats,
    settings: SolverSettings,
    single: bool,
    threads: int,
    progress: Callable[[int], object] | None,
) -> tuple[_Floats, _Floats, _Indices, bool]: ...
def fit_regressor(
    features: Features,
    rows: _Rows,
    targets: _Floats,
    bounds: _Floats,
    settings: SolverSettings,
    single: bool,
    threads: int,
    progress: Callable[[int], object] | None,
) -> tuple[_Floats, _Floats, _Indices, bool]: ...
def count_wins(values: _Floats, classes: int, nudged: bool) -> _Floats: ...

class _MachinePredictor:
    def __init__(
        self,
        features: Features,
        supports: _Rows,
        class_sizes: NDArray[np.int32],
        coefficients: _Floats,
        intercepts: _Floats,
        function: KernelFunction,
    ) -> None: ...
    def decide(
        self,
        queries: Features | _Blocks,
        threads: int,
        rows: _Rows | None,
        centres: _Floats | None = None,
        factors: _Floats | None = None,
    ) -> _Floats: ...

class MachinePredictor32(_MachinePredictor): ...
class MachinePredictor64(_MachinePredictor): ...

class KdTree:
    def __init__(self, rows: Features, threads: int) -> None: ...
    def find(
        self, queries: Features, power: float, count: int, threads: int
    ) -> tuple[_Floats, _Indices] | None: ...

def finite_copy(rows: NDArray[Any], threads: int) -> NDArray[Any] | None: ...
def lowest_in_rows(blocks: _Blocks, count: int, threads: int) -> tuple[_Floats, _Indices]: ...
def find_neighbors(
    rows: Features,
    screened_rows: Features,
    queries: Features,
    screened_queries: Features,
    power: float,
    is_cosine: bool,
    count: int,
    needs_distances: bool,
    threads: int,
) -> tuple[_Floats, _Indices]: ...
def class_moments(
    blocks: _Blocks, labels: NDArray[np.int32], weights: _Floats | None, classes: int, threads: int
) -> tuple[_Floats, _Floats, _Floats]: ...
def count_categories(
    blocks: _Blocks,
    sizes: NDArray[np.int32],
    labels: NDArray[np.int32],
    weights: _Floats | None,
    classes: int,
    threads: int,
) -> list[_Floats]: ...
def are_counts(blocks: _Blocks, threads: int) -> bool: ...
def sum_by_class(
    blocks: _Blocks, labels: NDArray[np.int32], weights: _Floats | None, classes: int
) -> _Floats: ...
def log_likelihoods(
    blocks: _Blocks,
    classes: int,
    peaks: _Floats,
    means: _Floats,
    factors: _Floats,
    categories: NDArray[np.int32],
    log_probabilities: _Floats,
    threads: int,
) -> _Floats: ...

class StreamKind(enum.Enum):
    hoeffding = ...
    adaptive = ...
    mondrian = ...
    sparse_hoeffding = ...
    sparse_adaptive = ...

class LeafRule(enum.Enum):
    constant = ...
    model = ...
    adaptive = ...

class StreamSettings:
    columns: int
    criterion: Criterion
    def __init__(self, **settings: Any) -> None: ...

class StreamModel:
    settings: StreamSettings
    revision: int
    may_change_kind: bool
    rows: float
    classes: int
    leaves: list[int]
    bytes: int
    drifts: int
    def __init__(self, kind: StreamKind, settings: StreamSettings) -> None: ...
    @staticmethod
    def from_arrays(integers: _Indices, reals: _Floats) -> StreamModel: ...
    def to_arrays(self) -> dict[str, NDArray[Any]]: ...
    def learn(
        self,
        next_revision: int,
        blocks: tuple[Any, ...],
        is_categorical: NDArray[np.uint8],
        places: _Indices,
        outputs: int,
        targets: _Floats,
        weights: _Floats | None,
        new_columns: list[tuple[int, int]],
        threads: int,
        tests_first: bool,
        /,
    ) -> _Floats | None: ...
    def predict(
        self,
        revision: int,
        blocks: tuple[Any, ...],
        is_categorical: NDArray[np.uint8],
        places: _Indices,
        outputs: int,
        threads: int,
        /,
    ) -> _Floats | None: ...
    def to_batch_tree(self, task: Task, places: list[int]) -> Forest: ...

def bind_single_rows(
    model: StreamModel,
    revision: int,
    names: NDArray[Any] | None,
    lookups: Sequence[_Lookup],
    takes_missing: bool,
    classes: NDArray[Any] | None,
    numbers: dict[Any, int] | None,
    is_categorical: NDArray[np.uint8],
    places: NDArray[np.intp],
    outputs: int,
    /,
) -> tuple[
    Callable[[Any], _Floats | None],
    Callable[[Any], NDArray[Any] | None],
    Callable[[Any, Any], bool | None],
]: ...

class Loss(enum.Enum):
    squared_error = ...
    absolute_error = ...
    quantile = ...
    huber = ...
    poisson = ...
    gamma = ...
    binomial = ...
    exponential = ...
    multinomial = ...

class Objective:
    def __init__(
        self,
        loss: Loss,
        parameter: float,
        outputs: int,
        targets: NDArray[np.float64],
        weights: NDArray[np.float64] | None,
        is_held_out: NDArray[np.uint8],
        threads: int,
    ) -> None: ...
    @property
    def base_scores(self) -> NDArray[np.float64]: ...
    def scores(self) -> NDArray[np.float64]: ...
    def set_scores(self, scores: NDArray[np.float64], threads: int) -> None: ...
    def derivatives(self, output: int) -> NDArray[np.float64]: ...
    def set_derivatives(
        self, gradients: NDArray[np.float64], hessians: NDArray[np.float64]
    ) -> None: ...
    def mean_losses(self, threads: int) -> tuple[float, float]: ...

class BoostingSettings:
    learning_rate: float
    max_bins: int
    max_leaf_nodes: int
    max_depth: int
    min_samples_leaf: int
    min_hessian: float
    l1_regularization: float
    l2_regularization: float
    max_delta_step: float
    max_leaf_value: float
    subsample: float
    max_features: float
    monotonic_cst: list[int]
    interaction_groups: list[list[int]]
    seed: int

class HistogramBooster:
    def __init__(
        self,
        tables: list[tuple[Any, ...]],
        categories: list[int],
        objective: Objective,
        settings: BoostingSettings,
        threads: int,
    ) -> None: ...
    def boost(self, round: int, threads: int) -> None: ...
    def forest(self) -> Forest: ...
    def gain_roots(self) -> NDArray[np.float64]: ...

class ExactBooster:
    def __init__(
        self,
        blocks: tuple[Any, ...],
        categories: list[int],
        objective: Objective,
        tree_settings: TreeSettings,
        learning_rate: float,
        subsample: float,
        max_newton_step: float,
        seed: int,
        threads: int,
    ) -> None: ...
    def boost(self, round: int, threads: int) -> tuple[float, float, float, float]: ...
    def forest(self) -> Forest: ...
    def columns_with_missing(self) -> list[int]: ...
    def gain_roots(self) -> NDArray[np.float64]: ...
