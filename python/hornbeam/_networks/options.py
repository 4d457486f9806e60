"""The training options that every network takes."""

from dataclasses import dataclass
from typing import Any


@dataclass(repr=False, eq=False, kw_only=True)
class TrainingOptions:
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
    target_loss: float | None = None
    standardize: bool | str = "auto"
    dtype: str = "float32"
    n_jobs: int | None = None
