"""The progress bar behind `verbose`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[int], object] | None


@contextmanager
def progress_bar(verbose: int, total: int, unit: str) -> Iterator[Progress]:
    """Yield a function that takes the number of units done so far, or None when quiet."""
    if not verbose:
        yield None
        return
    from tqdm.auto import tqdm  # here, because importing it is slow

    with tqdm(total=total, unit=unit) as bar:
        yield lambda done: bar.update(done - bar.n)
        bar.update(total - bar.n)
