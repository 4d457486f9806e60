"""One automatic fit: from the user's arguments to a weighted ensemble."""

import math
from dataclasses import replace
from numbers import Real
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from hornbeam._auto.calendar import choose_calendar, with_calendar
from hornbeam._auto.folds import (
    Validation,
    are_complementary,
    plan_folds,
    sample_for,
    training_means,
    validation_for,
    with_mean_weight_1,
)
from hornbeam._auto.objective import Blend
from hornbeam._auto.pool import quiet_members
from hornbeam._auto.portfolio import Candidate, Shape, choose_candidates
from hornbeam._auto.scoring import Scoring
from hornbeam._auto.search import Member, Search
from hornbeam._auto.selection import PARTS, Selection
from hornbeam._auto.tables import read_training_table
from hornbeam._base.progress import progress_bar
from hornbeam._base.threads import one_blas_thread, thread_count
from hornbeam._data.alignment import check_row_order
from hornbeam._data.rows import weighted_rows
from hornbeam._data.targets import Floats
from hornbeam._evaluation.copies import group_copies
from hornbeam._evaluation.trial import Rows, Trial, read_trial

# Of a time limit, the part that the search may use if its members are then fitted on all rows,
# and if they are not. The rest is for that, and for weighing them.
SEARCH_BEFORE_REFIT = 0.55
SEARCH_ALONE = 0.9
# A linear member whose error is under this fraction of y's deviation has found the law behind y.
MAX_EXACT_ERROR = 0.01


class Plan(NamedTuple):
    trial: Trial
    targets: NDArray[Any]  # y as the members learn it
    rows: Rows  # those of some weight
    candidates: list[Candidate]


def fit_ensemble(model: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
    start, seed = perf_counter(), model._seed()
    check_row_order(X, y, sample_weight, groups)
    trial, targets, rows, candidates = _plan(model, X, y, sample_weight, groups, seed)
    scoring, validation = Scoring(model, X, trial), validation_for(trial, targets)
    whole = sample_for(trial, targets, rows, None)
    search = Search(model._task(), whole, validation, thread_count(model.n_jobs), seed)
    refits, limit = not are_complementary(trial.folds, len(rows)), model.time_limit or math.inf
    steps = sum(len(candidate.values) for candidate in candidates)
    with (
        progress_bar(model.verbose, steps + refits, "step") as progress,
        quiet_members,
        one_blas_thread,
    ):
        samples = [sample_for(trial, targets, *fold) for fold in trial.folds]
        search.deadline = start + limit * (SEARCH_BEFORE_REFIT if refits else SEARCH_ALONE)
        members = search.run(candidates, samples, progress)
        predictions = _validation_predictions(members, trial, targets, refits)
        selection = Selection(model._task(), predictions, validation, scoring)
        blend = selection.blend()
        scores, model.cv_score_ = selection.honest_scores(_parts(trial.folds))
        chosen = [member for member, weight in zip(members, blend.weights, strict=False) if weight]
        if refits:
            search.deadline = start + limit
            search.refit(chosen)
    _keep(model, chosen, blend)
    model._unclipped = [k for k, member in enumerate(chosen) if _is_exact(member, validation)]
    model._metric = scoring.name
    model._board = _rank(members, scores, blend, scoring.sign)


def _plan(model: Any, X: Any, y: Any, sample_weight: Any, groups: Any, seed: int) -> Plan:
    """Also gives the model its columns, what it learns of y, and its calendar features."""
    table = read_training_table(model, X)
    trial = with_mean_weight_1(read_trial(table, y, is_classifier(model), sample_weight, None))
    rows: Any = weighted_rows(len(trial.y), trial.weights)
    targets = model._learn_targets(trial, rows)
    deals = isinstance(model.cv, Real | None)
    if deals and groups is None:
        groups = group_copies(table, targets, rows, is_classifier(model))
    trial = plan_folds(trial, model.cv, groups, seed)
    model._calendar = choose_calendar(table, rows, X)
    trial = replace(trial, X=with_calendar(table, model._calendar))
    shape = Shape(len(rows), trial.X.shape[1], model._task().outputs)
    # Out-of-bag rows are held out at random, so they would leak across groups or a user's folds.
    candidates = choose_candidates(shape, model.families, deals and groups is None)
    return Plan(trial, targets, rows, candidates)


def _validation_predictions(
    members: list[Member], trial: Trial, targets: NDArray[Any], refits: bool
) -> list[Floats]:
    """Each member's, and then the baseline's."""
    predictions = [np.hstack([fit.predictions for fit in member.fits]) for member in members]
    baseline = np.zeros_like(predictions[0])
    if refits and trial.classes is None:  # the mean of all rows would know a trend's future
        baseline += training_means(trial, targets)
    return [*predictions, baseline]


def _parts(folds: list[Any]) -> Any:
    """Labels of the validation rows, by which the weights are cross-validated in their turn."""
    if len(folds) > 1:
        return np.repeat(np.arange(len(folds)) % PARTS, [len(test) for _, test in folds])
    return np.arange(len(folds[0][1])) % PARTS


def _is_exact(member: Member, validation: Validation) -> bool:
    if not member.candidate.extrapolates:
        return False
    _, y, fractions = validation
    deviation = math.sqrt(fractions @ np.square(y - fractions @ y))
    return member.loss < MAX_EXACT_ERROR * deviation


def _keep(model: Any, chosen: list[Member], blend: Blend) -> None:
    is_kept = blend.weights > 0
    members = [[(fitted.encoder, fitted.model) for fitted in member.fits] for member in chosen]
    model._members = (*members, []) if is_kept[-1] else tuple(members)
    model._weights, model._powers = blend.weights[is_kept], blend.powers[is_kept]
    model._power = blend.power


def _rank(members: list[Member], scores: list[float], blend: Blend, sign: int) -> list[list[Any]]:
    """The leaderboard's rows, best first."""
    described = [(member.candidate.name, member.setting, member.seconds) for member in members]
    rows: list[list[Any]] = [
        [name, setting, score, float(weight), float(seconds)]
        for (name, setting, seconds), score, weight in zip(
            [*described, ("Baseline", "", 0)], scores, blend.weights, strict=True
        )
    ]
    return sorted(rows, key=lambda row: (math.isnan(row[2]), sign * row[2]))
