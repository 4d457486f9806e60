"""A picture of how an agent learned."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hornbeam._reinforcement.agent import DQNAgent
from hornbeam.plot._axes import axes_or_new, require, require_count


def plot_returns(agent: Any, *, window: int = 20, ax: Any = None) -> Any:
    """Draw an agent's return in each training episode, and in each evaluation, by step.

    The line is the mean of the last `window` episodes. A star marks the policy that was kept.
    """
    require(isinstance(agent, DQNAgent), "Expected a DQNAgent", agent)
    require_count("window", window)
    check_is_fitted(agent)
    steps, returns = agent.episode_steps_, agent.episode_returns_
    totals, ends = np.append(0, returns.cumsum()), np.arange(1, len(returns) + 1)
    starts = np.maximum(ends - window, 0)
    ax = axes_or_new(ax, xlabel="Training steps", ylabel="Return")
    (dots,) = ax.plot(steps, returns, ".", ms=3, alpha=0.3, label="Training episodes")
    means = (totals[ends] - totals[starts]) / (ends - starts)
    ax.plot(steps, means, color=dots.get_color(), label=f"Mean of the last {window}")
    if len(agent.eval_returns_):
        (line,) = ax.plot(agent.eval_steps_, agent.eval_returns_, "o-", ms=4, label="Evaluations")
        for kept in np.flatnonzero(agent.eval_returns_ == agent.best_eval_return_)[-1:]:
            place = agent.eval_steps_[kept], agent.eval_returns_[kept]
            ax.plot(*place, "*", ms=14, color=line.get_color(), label="Kept policy")
    ax.legend()
    return ax
