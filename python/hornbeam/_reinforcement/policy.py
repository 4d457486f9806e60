"""A network of Q-values with the units that it works in, and playing episodes with it."""

from typing import NamedTuple

import numpy as np

from hornbeam import _core
from hornbeam._data.input import Table
from hornbeam._data.scaling import MIN_DEVIATION, RunningMoments
from hornbeam._data.targets import Floats
from hornbeam._reinforcement.environments import Environment

# A Q-value adds up many rewards. In a unit of this many, a network's outputs need not grow far.
REWARDS_PER_UNIT = 10


class Policy(NamedTuple):
    """The network sees (observation - centres) * factors, and gives Q-values in `value_unit`s."""

    network: _core.Network32
    centres: Floats
    factors: Floats
    value_unit: float
    observation_moments: Floats  # a RunningMoments
    reward_moments: Floats  # one of the rewards that are not 0

    @classmethod
    def unscaled(cls, network: _core.Network32) -> "Policy":
        """It has seen nothing yet."""
        columns, fields = network.sizes[0], len(RunningMoments._fields)
        moments = np.zeros((fields, columns)), np.zeros((fields, 1))
        return cls(network, np.zeros(columns), np.zeros(columns), 0.0, *moments)

    def rescaled(self, observations: Floats, rewards: Floats) -> "Policy":
        """The same network, in units that take these steps into account too.

        The units settle as the steps add up, and training follows them meanwhile.
        """
        seen = _merged(self.observation_moments, observations)
        paid = _merged(self.reward_moments, rewards[rewards != 0, np.newaxis])
        # A column that has never varied has no known unit, so the network does not see it yet.
        scales = np.where(seen.binary > 0, 1, seen.deviations)
        factors = 1 / np.where(seen.deviations > MIN_DEVIATION, scales, np.inf)
        centres = np.where(seen.binary > 0, 0, seen.means)
        unit = REWARDS_PER_UNIT * float(np.hypot(paid.means[0], paid.deviations[0]))
        return Policy(self.network, centres, factors, unit, np.array(seen), np.array(paid))

    def copy(self) -> "Policy":
        """With its own weights, and without the optimiser's moments."""
        network = new_network(self.network.sizes)
        network.set(_core.Slot.values, self.network.parameters())
        return self._replace(network=network)

    def play(
        self, environment: Environment, episodes: int, max_length: int, seed: int | None = None
    ) -> tuple[float, bool]:
        """Return the mean return of the best actions, and whether every episode ended.

        An episode that reaches `max_length` counts as it stands, and is the last.
        """
        actor = _core.Actor(self.network, environment.count)
        actor.rescale(self.centres, self.factors)
        environment.reset(actor, seed)
        # Each environment has a quota, as the first episodes to end would be the short ones.
        quotas = [(episodes + index) // environment.count for index in range(environment.count)]
        totals: list[float] = []
        while len(totals) < episodes:
            environment.step(0.0)
            while environment.finished:
                index, total, _ = environment.finished.pop()
                if quotas[index] > 0:
                    quotas[index] -= 1
                    totals.append(total)
            if max(environment.lengths) >= max_length:
                under_way = zip(quotas, environment.totals, environment.lengths, strict=True)
                if cut := [total for quota, total, n in under_way if quota and n >= max_length]:
                    return float(np.mean(totals + cut)), False
        return float(np.mean(totals)), True


def new_network(sizes: list[int]) -> _core.Network32:
    return _core.Network32(sizes, _core.Activation.relu, _core.Output.linear)


def _merged(stored: Floats, values: Floats) -> RunningMoments:
    earlier, count = RunningMoments(*stored), len(values)
    if count == 0:
        return earlier
    rows, fractions = np.arange(count, dtype=np.int32), np.full(count, 1 / count)
    later = RunningMoments.of_dense(Table((values,)), rows, fractions, count, 1)
    return earlier.merged(later) if earlier.weights.any() else later
