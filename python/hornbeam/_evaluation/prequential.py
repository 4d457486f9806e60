"""Testing a learner on each row of a stream before it learns from it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from hornbeam import _core
from hornbeam._base.sklearn_private import num_samples
from hornbeam._base.slicing import as_given, take_rows
from hornbeam._data.alignment import check_row_order
from hornbeam._data.targets import Floats, read_labels
from hornbeam._evaluation import metrics
from hornbeam._evaluation.evaluate import classifies, name_of
from hornbeam._evaluation.folds import Outcome, class_indices, class_scores, compute_metrics
from hornbeam._evaluation.report import Report
from hornbeam._evaluation.trial import Trial, find_positive
from hornbeam._streams.base import StreamClassifier, StreamEstimator

# Each window has a confusion matrix.
MAX_CONFUSION_CELLS = 10**7


class Tested(NamedTuple):
    """One batch's rows, as they were predicted. A classifier gives scores, labels or both."""

    truth: NDArray[Any]
    predictions: NDArray[Any] | None = None
    scores: Floats | None = None
    classes: NDArray[Any] | None = None  # of the scores


class StreamReport(Report):
    """The result of `prequential`: a report with one fold, and these.

    Attributes
    ----------
    estimator : estimator
        The copy that has learned from the whole stream.
    over_time : dict of arrays
        At the end of each window: the `rows` so far; `accuracy` and `kappa`, or `rmse` and `mae`,
        over all of them; and the same over that window alone, as `window_accuracy` and so on.
    """

    estimator: Any

    def __init__(self, estimator: Any, trial: Trial, outcome: Outcome, windows: int) -> None:
        """A classifier's trial and outcome have indices for labels, which are quicker to count."""
        super().__init__(name_of(estimator), trial, [outcome])
        if trial.classes is not None:
            self.classes = classes = estimator.classes_
            self.truth, self.predictions = classes.take(self.truth), classes.take(self.predictions)
            self.pos_label = None if trial.positive is None else classes.tolist()[trial.positive]
        self.estimator, self._trial, self._outcome = estimator, trial, outcome
        most = MAX_CONFUSION_CELLS // (1 if trial.classes is None else len(trial.classes) ** 2)
        self._windows = min(windows, len(self.rows), most)

    @cached_property
    def folds(self) -> dict[str, Floats]:
        """On first use, because these take longer than a Hoeffding tree's whole stream."""
        found = compute_metrics(self._trial, self.rows, self._outcome) | self._outcome.metrics
        return {name: np.array([value]) for name, value in found.items()}

    @cached_property
    def over_time(self) -> dict[str, NDArray[Any]]:
        window = np.arange(len(self.rows)) * self._windows // len(self.rows)
        sizes = np.bincount(window)
        found: dict[str, NDArray[Any]] = {"rows": self.rows[sizes.cumsum() - 1] + 1}
        if self.classes is None:
            errors = self.predictions - self.truth
            sums = np.array([sizes, *(np.bincount(window, e) for e in (errors**2, abs(errors)))])
            for prefix, (rows, squares, absolutes) in ("", sums.cumsum(axis=1)), ("window_", sums):
                found[f"{prefix}rmse"] = np.sqrt(squares / rows)
                found[f"{prefix}mae"] = absolutes / rows
            return found
        count = len(self.classes)
        truth, predicted = (
            class_indices(np.asarray(self._trial.classes), labels)
            for labels in (self._trial.y[self.rows], self._outcome.predictions)
        )
        cells = np.bincount(
            (window * count + truth) * count + predicted, None, len(sizes) * count**2
        )
        matrices = cells.reshape(-1, count, count)
        for prefix, counts in (("", matrices.cumsum(axis=0)), ("window_", matrices)):
            found[f"{prefix}accuracy"] = counts.trace(axis1=1, axis2=2) / counts.sum(axis=(1, 2))
            found[f"{prefix}kappa"] = metrics.kappas(counts)
        return found


def prequential(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    batch_size: int = 100,
    classes: Any = None,
    pos_label: Any = None,
    windows: int = 100,
) -> StreamReport:
    """Let a copy of a learner predict each row of a stream, and then learn from it.

    hornbeam's streaming learners do so row by row. Any other with `partial_fit` does so batch by
    batch. The first row, or batch, is only learned.

    Parameters
    ----------
    X, y : table and target
        Without y, X is an iterable of (X, y) batches.
    batch_size : int
        How a table is cut for the other learners.
    classes : array-like or None
        All the labels, which other classifiers need if X is an iterable.
    pos_label : label or None
        As in `evaluate`: by default 1 or true, or else the rarer of two classes.
    windows : int
        How many equal parts of the stream `over_time` has.
    """
    is_classifier = classifies(estimator)
    if not hasattr(estimator, "partial_fit"):
        raise TypeError(
            f"{name_of(estimator)} has no partial_fit, so it cannot learn from a stream."
        )
    if min(batch_size, windows) < 1:
        raise ValueError("batch_size and windows must be at least 1.")
    model, start = clone(estimator), perf_counter()
    if isinstance(model, StreamEstimator):
        skipped, parts = 1, list(_by_row(model, X if y is None else [(X, y)], classes))
    else:
        check_row_order(X, y, None)
        if is_classifier and y is not None:
            present, labels = read_labels(model, y, num_samples(y), is_part=True)
            y, classes = present[labels], present if classes is None else classes
        batches = X if y is None else _in_batches(as_given(model, X), np.asarray(y), batch_size)
        parts = list(_by_batch(model, batches, {"classes": classes} if is_classifier else {}))
        skipped = len(parts[0].truth) if parts else 0
    seconds = perf_counter() - start
    if sum(len(part.truth) for part in parts) <= skipped:
        raise ValueError("The stream ended before any row could be tested.")
    truth = np.concatenate([part.truth for part in parts])
    rows = np.arange(len(truth))
    trial = Trial(None, truth, None, [(rows[:skipped], rows[skipped:])])
    known = model.classes_ if is_classifier else None
    if known is not None:
        is_numbered = isinstance(model, StreamClassifier)
        indices = model._places[truth.astype(int)] if is_numbered else class_indices(known, truth)
        positive = find_positive(known, pos_label, known.take(indices))
        trial = replace(trial, y=indices, classes=np.arange(len(known)), positive=positive)
    tested = parts if isinstance(model, StreamEstimator) else parts[1:]
    outcome = _join(tested, known, len(truth) - skipped)
    outcome = outcome._replace(
        metrics={"fit_time": seconds}, are_probabilities=hasattr(model, "predict_proba")
    )
    return StreamReport(model, trial, outcome, windows)


def _in_batches(X: Any, y: NDArray[Any], size: int) -> Iterator[tuple[Any, Any]]:
    if num_samples(X) != len(y):
        raise ValueError(f"X has {num_samples(X)} rows, but y has {len(y)}.")
    for start in range(0, len(y), size):
        rows = np.arange(start, min(start + size, len(y)))
        yield take_rows(X, rows), y[rows]


def _with_rows(batches: Iterable[Any]) -> Iterator[Any]:
    for batch in batches:
        if not (isinstance(batch, tuple | list) and len(batch) == 2):
            raise ValueError("Pass y, or as X an iterable of (X, y) batches.")
        if np.size(batch[1]):
            yield batch


def _by_row(model: StreamEstimator, batches: Iterable[Any], classes: Any) -> Iterator[Tested]:
    """A class is given by its number in order of arrival."""
    for X, y in _with_rows(batches):
        votes, truth = model._learn(X, y, None, classes, tests_first=True)
        if isinstance(model, StreamClassifier):
            yield Tested(truth, None, votes, model.classes_)
        else:
            yield Tested(truth.copy(), votes[:, 0])


def _by_batch(model: Any, batches: Iterable[Any], options: dict[str, Any]) -> Iterator[Tested]:
    for number, (X, y) in enumerate(_with_rows(batches)):
        tested = Tested(np.array(y).ravel())
        if number > 0:
            tested = tested._replace(predictions=np.asarray(model.predict(X)))
            if options:
                tested = tested._replace(scores=class_scores(model, X), classes=model.classes_)
        model.partial_fit(X, y, **options)
        yield tested


def _join(parts: list[Tested], classes: NDArray[Any] | None, rows: int) -> Outcome:
    """Of the last `rows` rows, with indices into `classes` as predictions."""
    scores = None
    if len(parts) == 1 and parts[0].scores is not None:
        scores = parts[0].scores[-rows:]
    elif classes is not None and parts[0].scores is not None:
        scores, end = np.zeros((sum(len(part.truth) for part in parts), len(classes))), 0
        for part in parts:
            start, end = end, end + len(part.truth)
            scores[start:end, class_indices(classes, part.classes)] = part.scores
        scores = scores[-rows:]
    if given := [part.predictions for part in parts if part.predictions is not None]:
        predictions = np.concatenate(given)[-rows:]
        predictions = predictions if classes is None else class_indices(classes, predictions)
    else:
        predictions = _core.best_columns(np.asarray(scores))
    return Outcome({}, predictions, scores=scores)
