"""The table of losses by round that an exact booster prints if it is verbose."""

import time

from hornbeam._base.progress import log_line


class LossLog:
    """Has scikit-learn's columns. Unless `verbose` is above 1, its rows grow tenfold sparser."""

    def __init__(self, verbose: int, first: int, last: int, is_subsampled: bool) -> None:
        self._verbose, self._first, self._last = verbose, first, last
        self._is_subsampled, self._start = is_subsampled, time.perf_counter()
        self._out_of_bag: float | None = None
        self._write("Iter", "Train Loss", "OOB Improve", "Remaining Time")

    def add(self, number: int, in_bag: float, out_of_bag: float, before: float) -> None:
        """`before` is the out-of-bag loss before the round. Rounds are numbered from 0."""
        improvement = (before if self._out_of_bag is None else self._out_of_bag) - out_of_bag
        self._out_of_bag, done = out_of_bag, number + 1 - self._first
        if self._verbose > 1 or done % 10 ** (len(str(done)) - 1) == 0:
            left = (time.perf_counter() - self._start) * (self._last - number - 1) / done
            self._write(str(number + 1), f"{in_bag:.4f}", f"{improvement:.4f}", f"{left:.2f}s")

    def _write(self, number: str, loss: str, improvement: str, left: str) -> None:
        cells = (loss, improvement, left) if self._is_subsampled else (loss, left)
        log_line(" ".join([number.rjust(10), *(cell.rjust(16) for cell in cells)]))
