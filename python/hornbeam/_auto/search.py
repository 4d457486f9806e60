"""Fitting every candidate on every fold, with more effort for as long as that pays.

A candidate has a list of values for one parameter, such as a booster's rounds. All its folds take
the next value together, and it stops when their pooled validation loss no longer falls. That is
its early stopping. Stopping each fold by its own few rows would flatter the candidate's score.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hornbeam._auto.folds import Sample
from hornbeam._auto.objective import Classification, Task
from hornbeam._auto.portfolio import Candidate
from hornbeam._auto.tables import count_cells
from hornbeam._base.progress import Progress
from hornbeam._data.targets import Floats
from hornbeam._ensembles.one_class import OneClass
from hornbeam._evaluation.trial import Rows

T = TypeVar("T")

# Above this many cells each model has all the threads in turn. Below it, each has one.
MAX_CELLS_SIDE_BY_SIDE = 2_000_000


class Validation(NamedTuple):
    """The folds' validation rows, end to end."""

    rows: Rows
    y: Any
    fractions: Floats  # of the weight


class Fitted(NamedTuple):
    model: Any
    encoder: Any  # which the model's input goes through, or None
    predictions: Floats | None
    seconds: float


@dataclass
class Member:
    candidate: Candidate
    fits: list[Fitted] = field(default_factory=list)  # by fold, at the best value so far
    predictions: Any = None  # of the validation rows
    value: Any = None
    loss: float = math.inf
    seconds: float = 0  # of all its fits
    last_seconds: float = 0  # of the slowest fit at the last value
    steps: int = 0
    is_finished: bool = False

    @property
    def setting(self) -> str:
        return f"{self.candidate.parameter}={self.value:g}"


class Search:
    def __init__(self, task: Task, whole: Sample, threads: int, seed: int) -> None:
        self._task, self._whole, self._threads, self._seed = task, whole, threads, seed
        self.deadline = math.inf  # no fit starts that is expected to end after it
        self._workers = threads if count_cells(whole.X) <= MAX_CELLS_SIDE_BY_SIDE else 1
        self._longest_first_fit = 0.0

    def run(
        self,
        candidates: list[Candidate],
        samples: list[Sample],
        validation: Validation,
        places: Rows,
        progress: Progress,
    ) -> list[Member]:
        """Return the members that got a model for every fold. The first always does.

        `places` are those of the validation rows in the whole sample.
        """
        members = [Member(candidate) for candidate in candidates]
        encoded = self._encode(samples, candidates)
        while active := [member for member in members if not member.is_finished]:
            calls = [
                (member, fold, sample, places, member is members[0])
                for member in active
                for fold, sample in enumerate(self._samples_of(member.candidate, samples, encoded))
            ]
            results = iter(self._map(self._fit_next, calls))
            for member in active:
                count = 1 if member.candidate.is_out_of_bag else len(samples)
                self._judge(member, [next(results) for _ in range(count)], validation)
            if progress:
                progress(sum(map(_steps_done, members)))
        return [member for member in members if member.fits]

    def refit(self, members: list[Member], fold_rows: int) -> None:
        """Replace the folds' models by one that is fitted on all rows, where time allows."""
        members = [member for member in members if not member.candidate.is_out_of_bag]
        encoded = self._encode([self._whole], [member.candidate for member in members])

        def refit_one(member: Member, n_jobs: int) -> None:
            candidate = member.candidate
            if self._has_time(member.seconds * len(self._whole.y) / fold_rows):
                sample = encoded[0] if candidate.is_numeric else self._whole
                model = candidate.build(member.value, self._seed)
                fitted = self._fit(model, sample, n_jobs)
                member.fits, member.seconds = [fitted], member.seconds + fitted.seconds

        slowest_first = sorted(members, key=lambda member: -member.seconds)
        self._map(refit_one, [(member,) for member in slowest_first])

    def _samples_of(
        self, candidate: Candidate, samples: list[Sample], encoded: list[Sample]
    ) -> list[Sample]:
        if candidate.is_out_of_bag:
            return [self._whole]
        return encoded if candidate.is_numeric else samples

    def _encode(self, samples: list[Sample], candidates: list[Candidate]) -> list[Sample]:
        if not any(candidate.is_numeric for candidate in candidates):
            return []
        task = "classification" if isinstance(self._task, Classification) else "regression"
        return [sample.encoded(task) for sample in samples]

    def _has_time(self, seconds: float) -> bool:
        return perf_counter() + seconds < self.deadline

    def _fit_next(
        self, member: Member, fold: int, sample: Sample, rows: Rows, is_needed: bool, n_jobs: int
    ) -> Fitted | None:
        """One fold's model at the member's next value, or None if time does not allow it."""
        candidate, value = member.candidate, member.candidate.values[member.steps]
        if member.steps:
            expected = member.last_seconds * candidate.cost_ratio(member.steps)
        else:
            expected = self._longest_first_fit
        if not (self._has_time(expected) or (is_needed and not member.steps)):
            return None
        if member.fits and candidate.resumes:
            model = member.fits[fold].model._copy()
            setattr(model, candidate.parameter, value)
        else:
            model = candidate.build(value, (self._seed + fold) % 2**32)
        fitted = self._fit(model, sample, n_jobs)
        if not member.steps:
            self._longest_first_fit = max(self._longest_first_fit, fitted.seconds)
        if candidate.is_out_of_bag:
            return fitted._replace(predictions=self._take_out_of_bag(fitted.model, rows))
        return fitted

    def _fit(self, model: Any, sample: Sample, n_jobs: int) -> Fitted:
        start = perf_counter()
        if sample.encoder and isinstance(self._task, Classification) and np.ptp(sample.y) == 0:
            model = OneClass().fit(sample.X, sample.y)
        else:
            model.n_jobs = n_jobs
            model.fit(sample.X, sample.y, sample_weight=sample.weights)
        predictions = None if sample.X_val is None else self._task.predict(model, sample.X_val)
        model.n_jobs = None  # so that the stored model does not depend on the threads
        return Fitted(model, sample.encoder, predictions, perf_counter() - start)

    def _take_out_of_bag(self, forest: Any, rows: Rows) -> Floats:
        """They are removed from the forest, which would otherwise save them."""
        if isinstance(self._task, Classification):
            probabilities = vars(forest).pop("oob_decision_function_")
            return self._task.read(probabilities[rows], forest.classes_)
        return self._task.read(vars(forest).pop("oob_prediction_")[rows])

    def _judge(self, member: Member, results: list[Any], validation: Validation) -> None:
        member.seconds += sum(fitted.seconds for fitted in results if fitted)
        if not all(results):
            member.is_finished = True
            return
        task, candidate, (_, y, fractions) = self._task, member.candidate, validation
        predictions = np.hstack([fitted.predictions for fitted in results])
        calibrated = task.calibrate(predictions, task.fit_power(predictions, y, fractions))
        loss = task.loss(task.for_loss(calibrated, y), fractions)
        has_stalled = not loss < member.loss * (1 - candidate.min_gain)
        if loss < member.loss:
            member.fits, member.predictions, member.loss = results, predictions, loss
            member.value = candidate.values[member.steps]
        member.last_seconds = max(fitted.seconds for fitted in results)
        member.steps += 1
        member.is_finished = has_stalled or member.steps == len(candidate.values)

    def _map(self, work: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[T]:
        """work(*call, n_jobs) for each call. Ctrl-C does not wait for those under way."""
        workers = min(self._workers, len(calls))
        if workers <= 1:
            return [work(*call, self._threads) for call in calls]
        pool = ThreadPoolExecutor(workers)
        try:
            return list(pool.map(lambda call: work(*call, self._threads // workers), calls))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _steps_done(member: Member) -> int:
    return len(member.candidate.values) if member.is_finished else member.steps
