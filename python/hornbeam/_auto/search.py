"""Fitting every candidate on every fold, with more effort for as long as that pays.

A candidate has a list of values for one parameter, such as a booster's rounds. All its folds take
the next value together, and it stops when their pooled validation loss no longer falls. That is
its early stopping. Stopping each fold by its own few rows would flatter the candidate's score.
"""

import math
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from hornbeam._auto.folds import Sample, Validation
from hornbeam._auto.objective import Classification, Task
from hornbeam._auto.pool import Submit, fit_pool
from hornbeam._auto.portfolio import Candidate
from hornbeam._auto.tables import count_cells
from hornbeam._base.progress import Progress
from hornbeam._base.threads import wait_for_any
from hornbeam._data.targets import Floats
from hornbeam._ensembles.one_class import OneClass

# Above this many cells each model has all the threads in turn. Below it, they share them out.
MAX_CELLS_SIDE_BY_SIDE = 3_000_000


class Fitted(NamedTuple):
    model: Any
    encoder: Any  # which the model's input goes through, or None
    predictions: Any  # of the fold's validation rows
    seconds: float


@dataclass
class Member:
    candidate: Candidate
    samples: list[Sample]  # by fold
    is_needed: bool  # whatever the time limit
    steps: int = 0  # how many values it has tried
    running: list[Future[Fitted | None]] = field(default_factory=list)  # at the next value
    seconds: float = 0  # of all its fits
    last_seconds: float = 0  # of the slowest fit at the last value
    # At the best value so far:
    value: Any = None
    fits: list[Fitted] = field(default_factory=list)
    loss: float = math.inf

    @property
    def setting(self) -> str:
        return f"{self.candidate.parameter}={self.value:g}"

    @property
    def steps_done(self) -> int:
        return self.steps if self.running else len(self.candidate.values)


class Search:
    def __init__(
        self, task: Task, whole: Sample, validation: Validation, threads: int, seed: int
    ) -> None:
        self._task, self._whole, self._validation = task, whole, validation
        self._threads, self._seed = threads, seed
        self._longest_first_fit = 0.0
        self.deadline = math.inf  # no fit starts that is expected to end after it

    def run(
        self, candidates: list[Candidate], samples: list[Sample], progress: Progress
    ) -> list[Member]:
        """Return the members that got a model for every fold. The first always does."""
        members = [
            Member(candidate, given, candidate is candidates[0])
            for candidate, given in zip(candidates, self._prepare(candidates, samples), strict=True)
        ]
        with self._pool(sum(len(member.samples) for member in members)) as submit:
            for member in members:
                self._start_next(member, submit)
            while active := [member for member in members if member.running]:
                ready = [member for member in active if all(map(Future.done, member.running))]
                for member in ready:
                    if self._judge(member):
                        self._start_next(member, submit)
                    if progress:
                        progress(sum(member.steps_done for member in members))
                if not ready:
                    running = [fit for member in active for fit in member.running]
                    wait_for_any([fit for fit in running if not fit.done()])
        return [member for member in members if member.fits]

    def refit(self, members: list[Member]) -> None:
        """Replace the folds' models by one that is fitted on all rows, where time allows."""

        def refit_one(member: Member, sample: Sample, n_jobs: int) -> None:
            fold_rows = sum(len(fold.y) for fold in member.samples)
            if self._has_time(member.seconds * len(sample.y) / fold_rows):
                fitted = self._fit(member.candidate.build(member.value, self._seed), sample, n_jobs)
                member.fits, member.seconds = [fitted], member.seconds + fitted.seconds

        members = [member for member in members if not member.candidate.is_out_of_bag]
        members.sort(key=lambda member: -member.seconds)
        samples = self._prepare([member.candidate for member in members], [self._whole])
        with self._pool(len(members)) as submit:
            calls = zip(members, samples, strict=True)
            for future in [submit(refit_one, member, sample) for member, (sample,) in calls]:
                wait_for_any([future])
                future.result()

    def _pool(self, calls: int) -> AbstractContextManager[Submit]:
        is_large = count_cells(self._whole.X) > MAX_CELLS_SIDE_BY_SIDE
        return fit_pool(1 if is_large else min(self._threads, calls), self._threads)

    def _prepare(self, candidates: list[Candidate], samples: list[Sample]) -> list[list[Sample]]:
        """The samples as each candidate takes them."""
        encoded = []
        if any(candidate.is_numeric for candidate in candidates):
            task = "classification" if isinstance(self._task, Classification) else "regression"
            encoded = [sample.encoded(task) for sample in samples]
        return [
            [self._whole] if found.is_out_of_bag else encoded if found.is_numeric else samples
            for found in candidates
        ]

    def _has_time(self, seconds: float) -> bool:
        return perf_counter() + seconds < self.deadline

    def _has_time_for_next(self, member: Member, fold: int, n_jobs: int) -> bool:
        candidate, step = member.candidate, member.steps
        if self.deadline == math.inf or (member.is_needed and not step):
            return True
        before = member.last_seconds if step else self._longest_first_fit
        if not self._has_time(before * candidate.cost_ratio(step)):
            return False
        if candidate.trial_value is None:
            return True
        # Its one long step must leave half of the time to the other members.
        few = candidate.build(candidate.trial_value, self._seed)
        if candidate.is_out_of_bag:
            few.oob_score = False
        seconds = self._fit(few, member.samples[fold]._replace(X_val=None), n_jobs).seconds
        return self._has_time(2 * seconds * candidate.values[0] / candidate.trial_value)

    def _start_next(self, member: Member, submit: Submit) -> None:
        folds = range(len(member.samples))
        member.running = [submit(self._fit_next, member, fold) for fold in folds]

    def _fit_next(self, member: Member, fold: int, n_jobs: int) -> Fitted | None:
        """One fold's model at the member's next value, or None if time does not allow it."""
        candidate, step = member.candidate, member.steps
        if not self._has_time_for_next(member, fold, n_jobs):
            return None
        if step and candidate.resumes:
            model = member.fits[fold].model._copy()
            setattr(model, candidate.parameter, candidate.values[step])
        else:
            model = candidate.build(candidate.values[step], (self._seed + fold) % 2**32)
        fitted = self._fit(model, member.samples[fold], n_jobs)
        if not step:
            self._longest_first_fit = max(self._longest_first_fit, fitted.seconds)
        if candidate.is_out_of_bag:
            return fitted._replace(predictions=self._take_out_of_bag(fitted.model))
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

    def _take_out_of_bag(self, forest: Any) -> Floats:
        """They are removed from the forest, which would otherwise save them."""
        places = self._whole.rows.searchsorted(self._validation.rows)
        if isinstance(self._task, Classification):
            probabilities = vars(forest).pop("oob_decision_function_")
            return self._task.read(probabilities[places], forest.classes_)
        return self._task.read(vars(forest).pop("oob_prediction_")[places])

    def _judge(self, member: Member) -> bool:
        """Keep the fits that have just ended if they are the best. Return whether to go on."""
        results, member.running = [future.result() for future in member.running], []
        fits = [fitted for fitted in results if fitted]
        member.seconds += sum(fitted.seconds for fitted in fits)
        if len(fits) < len(results):
            return False
        task, candidate, (_, y, fractions) = self._task, member.candidate, self._validation
        predictions = np.hstack([fitted.predictions for fitted in fits])
        calibrated = task.calibrate(predictions, task.fit_power(predictions, y, fractions))
        loss = task.loss(task.for_loss(calibrated, y), fractions)
        has_gained = loss < member.loss * (1 - candidate.min_gain)
        if loss < member.loss:
            member.value, member.fits, member.loss = candidate.values[member.steps], fits, loss
        member.last_seconds = max(fitted.seconds for fitted in fits)
        member.steps += 1
        return bool(has_gained) and member.steps < len(candidate.values)
