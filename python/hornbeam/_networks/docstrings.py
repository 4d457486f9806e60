"""The parameter descriptions that networks share."""

from hornbeam._base.docstrings import documenter

PARAMETERS = {
    "hidden_layer_sizes": ("sequence of int", "The units in each hidden layer. May be empty."),
    "activation": (
        '{"relu", "tanh", "logistic", "identity", "selu", "mish"}',
        "The hidden units' function.",
    ),
    "n_bins": (
        "int or None",
        "Clip each column of a dense X, add a piecewise linear encoding of it in at most this many "
        "quantile bins, and learn a scale for each result. 1 only clips and learns the scales.",
    ),
    "parametrization": (
        '{"standard", "ntk"}',
        '"ntk" lowers each layer\'s rate by its number of inputs, and starts the last layer at 0. '
        "It suits a `learning_rate_init` of about 0.1.",
    ),
    "weight_decay": (
        "float",
        "Each step removes this times the learning rate from every weight, as a fraction of it.",
    ),
    "loss": (
        "str",
        'For a classifier "log_loss", or "squared_error" with logistic outputs. For a regressor '
        '"squared_error", or "poisson" with exponential outputs.',
    ),
    "solver": ('{"adam", "sgd", "lbfgs"}', 'The optimiser. "lbfgs" uses all rows in each step.'),
    "alpha": ("float", "The L2 penalty on the standardised weights, per batch."),
    "l1": ("float", "The L1 penalty on the standardised weights, per batch."),
    "dropout": (
        "float",
        "The fraction of hidden units that is switched off for each training row.",
    ),
    "batch_size": ('int or "auto"', 'Rows per step, from 1 to all. "auto" is 200.'),
    "learning_rate": (
        '{"constant", "invscaling", "adaptive", "cosine", "one_cycle"}',
        'The schedule. "cosine" falls towards 0 over `max_iter` epochs. "one_cycle" first '
        'rises, then falls with every step, and always runs all those epochs. "invscaling" and '
        '"adaptive" act only with solver="sgd", as in scikit-learn.',
    ),
    "learning_rate_init": ("float", "The rate at the start."),
    "power_t": ("float", '"invscaling" divides the rate by the rows seen to this power.'),
    "max_iter": ("int", 'The most epochs, or steps of "lbfgs".'),
    "max_fun": ("int", 'The most evaluations of the loss by "lbfgs".'),
    "random_state": (
        "int, RandomState or None",
        "Seeds the starting weights, the order of the rows, dropout and the validation split.",
    ),
    "tol": (
        "float",
        "The least improvement that counts, in the standardised loss or the validation score. "
        'For "lbfgs", the gradient at which to stop.',
    ),
    "target_loss": (
        "float or None",
        "Stop once `loss_` is at most this, and not at a plateau of the training loss.",
    ),
    "early_stopping": (
        'bool or "loss"',
        "Whether to hold out `validation_fraction` of the rows, stop when their score no longer "
        'improves, and keep the best epoch. "loss" goes by their loss instead.',
    ),
    "warm_start": ("bool", "Whether `fit` starts from the present weights."),
    "momentum": ("float", 'The momentum of "sgd".'),
    "nesterovs_momentum": ("bool", "Whether that momentum is Nesterov's."),
    "beta_1": ("float", "The decay of Adam's mean."),
    "beta_2": ("float", "The decay of Adam's mean square."),
    "epsilon": ("float", "Added to the root of Adam's mean square."),
    "standardize": (
        '"auto" or bool',
        '"auto" trains on standardised columns and regression targets, but leaves 0/1 columns '
        "alone and only scales large sparse ones down. True includes the 0/1 columns, and False "
        "changes nothing.",
    ),
    "channels": ("sequence of int", "The filters in each block."),
    "kernel_size": ("int", "The side of a filter. Images are padded so that they keep their size."),
    "image_shape": (
        "(height, width[, channels]) or None",
        "The image in a flat row. None takes a square number of columns for a square image, and "
        "any other for one line of pixels.",
    ),
    "cell": ('{"lstm", "rnn"}', 'The cell. "rnn" is a plain one of tanh units.'),
    "hidden_size": ("int", "The units in the cell."),
    "max_gradient": ("float or None", "The norm to which a step's gradient is clipped."),
    "n_components": ("int", "The Gaussians in the mixture."),
    "n_centers": ("int", "The most Gaussian units."),
    "width": ("float", "A unit's width, in distances to its nearest centres."),
    "pretrain_iter": ("int", "The epochs of each Boltzmann machine."),
    "pretrain_rate": ("float", "Their learning rate."),
    "pretrain_batch_size": ("int", "Their batch size."),
    "dtype": (
        '{"float32", "float64", "bfloat16"}',
        'The precision of the arithmetic. "bfloat16" is float32, except that training rounds the '
        "factors of large products, on processors where that is faster.",
    ),
}

ATTRIBUTES = """\
coefs_, intercepts_ : list of ndarray
    Each layer's weights and biases, which can be assigned. An MLP's are in the units of X and y.
loss_ : float
    The last epoch's mean loss, with the penalties.
loss_curve_ : list of float
    That of every epoch.
validation_scores_ : list of float or None
    With early stopping, each epoch's accuracy or R².
n_iter_ : int
    The epochs or steps of the last call.
"""

documented = documenter(PARAMETERS, ATTRIBUTES)
