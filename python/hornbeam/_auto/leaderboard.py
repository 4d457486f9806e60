"""The table of an automatic model's members."""

from typing import Any

from hornbeam._evaluation.display import Displayed, Grid

COLUMNS = "member", "setting", "score", "weight", "fit_time"


class Leaderboard(Displayed, dict[str, list[Any]]):
    """Columns by name, which print as a table. `pandas.DataFrame` takes it."""

    def __init__(self, rows: list[list[Any]], metric: str, score: float) -> None:
        super().__init__(zip(COLUMNS, map(list, zip(*rows, strict=True)), strict=True))
        self.metric, self._score = metric, score

    def _grids(self) -> list[Grid]:
        rows = [*map(list, zip(*(self[name] for name in COLUMNS), strict=True))]
        total = ["Ensemble", "", self._score, 1.0, sum(self["fit_time"])]
        header = ["Member", "Setting", self.metric, "Weight", "Seconds"]
        return [Grid("Scores on validation rows", header, [total, *rows])]
