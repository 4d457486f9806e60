"""Several learners' reports, ranked, with which differences are more than noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from hornbeam._data.targets import Floats
from hornbeam._evaluation.display import Displayed, Grid, as_frame
from hornbeam._evaluation.metrics import LOSSES, REGRESSION, TIMES
from hornbeam._evaluation.report import Report
from hornbeam._evaluation.trial import Fold

SIGNIFICANCE = 0.05
SHOWN = ("accuracy", "log_loss", "roc_auc", "f1", "kappa", *REGRESSION, "fit_time", "predict_time")


class Comparison(Displayed):
    """The result of `compare`.

    Attributes
    ----------
    reports : dict of Report
        By learner, best first.
    best : str or None
        The first of them.
    best_estimator : estimator or None
        That learner as it was tested, in a pipeline with its encoder if it had one. It is not
        fitted: call its `fit` on all the rows.
    metric : str
        The metric that they are ranked by.
    p_values : dict of floats
        For each one's difference from the best. NaN for the best, and with only one fold.
    failures : dict of str
        The learners that failed or were too slow, each with the reason.
    baseline : str or None
        The name of the learner that ignores X: the majority class, or the mean.
    beats_baseline : bool or None
        Whether any learner is better than that by more than noise. None if it cannot be tested.
    notes : list of str
        The sentences that are printed under the table.
    """

    best_estimator: Any = None
    baseline: str | None = None
    beats_baseline: bool | None = None
    _remarks: Sequence[str] = ()  # on how the table was read

    def __init__(
        self,
        reports: list[Report],
        failures: dict[str, str],
        metric: str,
        folds: list[Fold],
        baseline: Report | None,
        estimators: dict[str, Any],
        remarks: Sequence[str],
    ) -> None:
        self._remarks = remarks
        undefined = f"It gives no {metric} on these folds."
        failures = failures | {
            report.name: undefined for report in reports if np.isnan(report.mean[metric])
        }
        reports = [report for report in reports if report.name not in failures]
        sign = 1 if metric in LOSSES else -1
        # On an easy table several learners reach a ROC AUC of 1, so accuracy settles ties.
        ranked = sorted(
            reports, key=lambda report: (sign * report.mean[metric], report.mean.get("error", 0))
        )
        self.reports = {report.name: report for report in ranked}
        self.best = next(iter(self.reports), None)
        self.best_estimator = None if self.best is None else estimators[self.best]
        learners = [name for name in estimators if not (baseline and name == baseline.name)]
        for report in ranked:
            report._place = learners.index(report.name) if report.name in learners else -1
        self.metric, self.failures, self._fold_count = metric, failures, len(folds)
        overlap = sum(len(test) for _, test in folds) / sum(len(train) for train, _ in folds)
        raw = [
            _corrected_test(ranked[0].folds[metric] - report.folds[metric], overlap)
            for report in ranked[1:]
        ]
        self.p_values = dict(
            zip(self.reports, [np.nan, *_holm(np.array(raw)).tolist()], strict=False)
        )
        if baseline and ranked and metric not in TIMES and not np.isnan(baseline.mean[metric]):
            self.baseline, self._baseline_mean = baseline.name, baseline.mean[metric]
            gains = [sign * (baseline.folds[metric] - report.folds[metric]) for report in ranked]
            self.beats_baseline = _is_any_gain_real(gains, overlap)

    @property
    def notes(self) -> list[str]:
        notes = list(self._remarks)
        if self.beats_baseline is False:
            notes.append(
                f"No learner beats the baseline ({self.baseline}, {self.metric} "
                f"{self._baseline_mean:.4g}) by more than noise. These folds do not show that X "
                "helps to predict y."
            )
        if "within noise" in map(self.verdict, self.reports):
            notes.append(
                '"within noise" means that these folds cannot tell the learner from the best. It '
                "does not show that they are equal: more rows or repeated folds may separate them."
            )
        return notes

    def verdict(self, name: str) -> str:
        """Return "best", "worse", "within noise" or, if no test was possible, "untested"."""
        if np.isnan(p_value := self.p_values[name]):
            return "best" if name == self.best else "untested"
        return "worse" if p_value < SIGNIFICANCE else "within noise"

    def to_frame(self) -> Any:
        """Return a pandas frame with a row for each learner. Those that failed come last."""
        rows = self._rows(everything=True) | {
            name: {"verdict": why} for name, why in self.failures.items()
        }
        keys = dict.fromkeys(key for row in rows.values() for key in row)
        columns = {key: [row.get(key, np.nan) for row in rows.values()] for key in keys}
        return as_frame(columns, list(rows), "learner")

    def _rows(self, everything: bool) -> dict[str, dict[str, Any]]:
        return {
            name: {
                self.metric: report.mean[self.metric],
                "std": report.std[self.metric],
                "p_value": self.p_values[name],
                "verdict": self.verdict(name),
            }
            | {
                key: report.mean[key]
                for key in (report.mean if everything else SHOWN)
                if key in report.mean
            }
            for name, report in self.reports.items()
        }

    def _grids(self) -> list[Grid]:
        grids = []
        if rows := self._rows(everything=False):
            first = next(iter(self.reports.values()))
            title = (
                f"Ranked by {self.metric}: means over {self._fold_count} fold(s), times in seconds"
            )
            title += "" if first.pos_label is None else f", positive class {first.pos_label}"
            cells = [[name, *row.values()] for name, row in rows.items()]
            grids.append(Grid(title, ["learner", *rows[first.name]], cells))
        if self.failures:
            cells = [[name, reason] for name, reason in self.failures.items()]
            grids.append(Grid("Not ranked", ["learner", "reason"], cells))
        return grids


def _is_any_gain_real(gains: list[Floats], overlap: float) -> bool | None:
    """From each learner's gains by fold. None if one gains, but the folds are too few to test."""
    p_values = _holm(np.array([_corrected_test(gain, overlap) for gain in gains]))
    of_gainers = p_values[[np.nansum(gain) > 0 for gain in gains]]
    if len(of_gainers) and np.isnan(of_gainers).all():
        return None
    return bool((of_gainers < SIGNIFICANCE).any())


def _corrected_test(differences: Floats, overlap: float) -> float:
    """The paired t-test, widened because the folds share training rows (Nadeau and Bengio 2003)."""
    differences = differences[~np.isnan(differences)]
    if (count := len(differences)) < 2:
        return np.nan
    error = np.sqrt(differences.var(ddof=1) * (1 / count + overlap))
    if error == 0:
        return float(differences[0] == 0)
    return float(2 * stats.t.sf(abs(differences.mean()) / error, count - 1))


def _holm(p_values: Floats) -> Floats:
    """Allow for making several tests at once."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = p_values.copy()
    scaled = p_values[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.maximum.accumulate(scaled).clip(max=1)
    return adjusted
