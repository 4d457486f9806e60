"""Several learners' reports, ranked, with which differences are more than noise."""

from typing import Any

import numpy as np
from scipy import stats

from hornbeam._evaluation.display import Displayed, Grid, as_frame
from hornbeam._evaluation.figures import LOSSES
from hornbeam._evaluation.report import Report
from hornbeam._evaluation.trial import Fold
from hornbeam._targets import Floats

SIGNIFICANCE = 0.05
SHOWN = ("accuracy", "kappa", "f1", "roc_auc", "r2", "rmse", "mae", "fit_time", "predict_time")


class Comparison(Displayed):
    """The result of `compare`.

    Attributes
    ----------
    reports : dict of Report
        By learner, best first.
    best : str or None
        The first of them.
    metric : str
        The figure that they are ranked by.
    p_values : dict of floats
        For each one's difference from the best. NaN for the best, and with only one fold.
    failures : dict of str
        The learners that failed or were too slow, each with the reason.
    """

    def __init__(
        self, reports: list[Report], failures: dict[str, str], metric: str, folds: list[Fold]
    ) -> None:
        undefined = f"It gives no {metric} on these folds."
        failures = failures | {own.name: undefined for own in reports if np.isnan(own.mean[metric])}
        reports = [own for own in reports if own.name not in failures]
        sign = 1 if metric in LOSSES else -1
        ranked = sorted(reports, key=lambda own: sign * own.mean[metric])
        self.reports = {own.name: own for own in ranked}
        self.best = next(iter(self.reports), None)
        self.metric, self.failures, self._fold_count = metric, failures, len(folds)
        overlap = sum(len(test) for _, test in folds) / sum(len(train) for train, _ in folds)
        raw = [
            _corrected_test(ranked[0].folds[metric] - own.folds[metric], overlap)
            for own in ranked[1:]
        ]
        self.p_values = dict(
            zip(self.reports, [np.nan, *_holm(np.array(raw)).tolist()], strict=False)
        )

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
        return as_frame(
            {key: [row.get(key, np.nan) for row in rows.values()] for key in keys},
            list(rows),
            "learner",
        )

    def _rows(self, everything: bool) -> dict[str, dict[str, Any]]:
        return {
            name: {
                self.metric: own.mean[self.metric],
                "std": own.std[self.metric],
                "p_value": self.p_values[name],
                "verdict": self.verdict(name),
            }
            | {key: own.mean[key] for key in (own.mean if everything else SHOWN) if key in own.mean}
            for name, own in self.reports.items()
        }

    def _grids(self) -> list[Grid]:
        grids = []
        if rows := self._rows(everything=False):
            first = next(iter(self.reports.values()))
            title = (
                f"Ranked by {self.metric}: means over {self._fold_count} fold(s), times in seconds"
            )
            title += "" if first.pos_label is None else f", positive class {first.pos_label}"
            grids.append(
                Grid(
                    title,
                    ["learner", *rows[first.name]],
                    [[name, *row.values()] for name, row in rows.items()],
                )
            )
        if self.failures:
            grids.append(
                Grid("Not ranked", ["learner", "reason"], [*map(list, self.failures.items())])
            )
        return grids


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
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(
        max=1
    )
    return adjusted
