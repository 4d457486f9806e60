"""The progress bar and the log behind `verbose`."""

import sys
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


def logs_losses(verbose: int) -> bool:
    """A terminal shows only the bar at `verbose=1`. In a file or a notebook, lines serve better."""
    return verbose > 1 or bool(verbose and not sys.stderr.isatty())


def log_line(text: str) -> None:
    """Print a line without disturbing the bar."""
    from tqdm.auto import tqdm

    tqdm.write(text)
