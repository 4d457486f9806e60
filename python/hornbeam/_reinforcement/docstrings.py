"""What the agent's parameters do."""

from hornbeam._base.docstrings import Descriptions

PARAMETERS: Descriptions = {
    "hidden_layer_sizes": ("tuple of int", "The number of ReLU units in each hidden layer."),
    "learning_rate_init": ("float", "Adam's step size at the start of a fit."),
    "learning_rate": (
        '"cosine" or "constant"',
        '"cosine" lowers the step size to 0 over the `n_steps` of a fit.',
    ),
    "batch_size": ("int", "The transitions that are drawn for each gradient step."),
    "max_gradient": ("float or None", "A gradient with a larger norm is scaled down to this one."),
    "gamma": ("float", "The discount: what a reward is worth if it comes one step later."),
    "return_steps": (
        "int",
        "The n of n-step returns: the most rewards that a target adds up before it uses the "
        "target network's estimate. It stops early at an action that the policy would not take.",
    ),
    "buffer_size": ("int", "How many of the latest observations the replay buffer holds."),
    "learning_starts": (
        "int",
        "The steps that only fill the buffer, but never more than half of `n_steps`.",
    ),
    "train_freq": ("int", "The environment steps between two rounds of gradient steps."),
    "gradient_steps": ("int", "The gradient steps in each round."),
    "target_update_interval": (
        "int",
        "The environment steps between two copies of the network into the target network.",
    ),
    "exploration_fraction": (
        "float",
        "The fraction of `n_steps` over which epsilon, the fraction of actions that are random, "
        "falls from 1 to `exploration_final_eps`.",
    ),
    "exploration_final_eps": ("float", "Epsilon after that, and throughout a warm start."),
    "max_action_repeat": (
        "int",
        "A random action is taken k times or more in a row with probability 1 / k, up to this "
        "many. 1 gives plain epsilon-greedy exploration.",
    ),
    "eval_interval": (
        "int or None",
        "The training steps between two evaluations. The policy with the best one is kept. None "
        "evaluates nothing, and keeps the last policy.",
    ),
    "n_eval_episodes": (
        "int",
        "The episodes of an evaluation. They do not explore, and their steps are extra to "
        "`n_steps`.",
    ),
    "target_return": ("float or None", "Training stops once an evaluation reaches this return."),
    "warm_start": (
        "bool",
        "Whether `fit` goes on from the fitted policy. It starts with an empty replay buffer.",
    ),
    "random_state": (
        "int, RandomState or None",
        "Seeds the starting weights, exploration, the replay buffer and the environment.",
    ),
}
