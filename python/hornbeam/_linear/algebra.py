"""Dense linear algebra that Ctrl-C can end.

LAPACK never looks for signals. NumPy's wrappers release the GIL, so a long call runs on another
thread while the caller waits. SciPy's are quicker but hold the GIL, so they take only short calls.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import nnls

from hornbeam._base.threads import one_blas_thread, wait_for_any
from hornbeam._data.targets import Floats

T = TypeVar("T")

# The cells times the shorter side of a matrix whose SVD takes a few tenths of a second.
MAX_SHORT_COST = 2e8
# A Cholesky factor is this many times quicker.
CHOLESKY_SPEEDUP = 50


def _cost(matrix: NDArray[Any]) -> int:
    return int(matrix.size * min(matrix.shape))


def interruptibly(function: Callable[..., T], matrix: NDArray[Any], *args: Any) -> T:
    """Call a function of `numpy.linalg`. After Ctrl-C it finishes unobserved."""
    if _cost(matrix) <= MAX_SHORT_COST:
        return function(matrix, *args)

    def call() -> T:
        with one_blas_thread:
            return function(matrix, *args)

    pool = ThreadPoolExecutor(1)
    try:
        future = pool.submit(call)
        wait_for_any([future])
        return future.result()
    finally:
        pool.shutdown(wait=False)


def cholesky(matrix: NDArray[Any]) -> NDArray[Any] | None:
    """The factor of a symmetric matrix, in the lower triangle; None unless it is definite."""
    if _cost(matrix) <= CHOLESKY_SPEEDUP * MAX_SHORT_COST:
        factorise = lapack.spotrf if matrix.dtype == np.float32 else lapack.dpotrf
        lower, failed = factorise(matrix.T, lower=True, clean=False)
        return None if failed else np.asarray(lower)
    try:
        return np.asfortranarray(interruptibly(np.linalg.cholesky, matrix))
    except np.linalg.LinAlgError:
        return None


def definite_inverse(
    matrix: Floats, min_conditioning: float
) -> tuple[Callable[[Floats], Floats], float] | None:
    """A function that applies the inverse, and the reciprocal condition number, if it is enough."""
    if not matrix.size or (lower := cholesky(matrix)) is None:
        return None
    conditioning = lapack.dpocon(lower, lapack.dlange("1", matrix.T), uplo="L")[0]
    if not conditioning > min_conditioning:
        return None
    return lambda b: lapack.dpotrs(lower, b, lower=True)[0], conditioning


def non_negative_least_squares(matrix: Floats, targets: Floats) -> Floats:
    """Columns by targets."""
    is_short = _cost(matrix) <= MAX_SHORT_COST
    solved = [nnls(matrix, y)[0] if is_short else _active_set(matrix, y) for y in targets.T]
    return np.column_stack(solved)


def _active_set(matrix: Floats, target: Floats) -> Floats:
    """Lawson and Hanson's method, which keeps a QR factorisation of the columns in use."""
    rows, columns = matrix.shape
    most = min(rows, columns)
    q, r = np.zeros((rows, most), order="F"), np.zeros((most, most), order="F")
    target = target / (unit := np.abs(target).max() or 1)
    norms = np.linalg.norm(matrix, axis=0)
    noise = 1e-14 * np.linalg.norm(target) * norms
    x, used, projections = np.zeros(columns), list[int](), np.zeros(most)
    residual, is_refused = target, np.zeros(columns, bool)
    for _ in range(10 * columns):
        gains = matrix.T @ residual - noise
        gains[used] = gains[is_refused] = 0
        if gains[best := int(gains.argmax())] <= 0 or (k := len(used)) == most:
            return x * unit
        rest, r[:, k] = matrix[:, best].copy(), 0
        for _ in range(2):  # once leaves rounding errors that are not orthogonal
            r[:k, k] += (part := rest @ q[:, :k])
            rest -= q[:, :k] @ part
        r[k, k] = np.linalg.norm(rest)
        if r[k, k] <= 1e-10 * norms[best] or rest @ target <= 0:
            is_refused[best] = True
            continue
        q[:, k], is_refused[:] = rest / r[k, k], False
        projections[k] = q[:, k] @ target
        used.append(best)
        while k := len(used):
            goal = scipy.linalg.solve_triangular(r[:k, :k], projections[:k], check_finite=False)
            if (goal > 0).all():
                x[used] = goal
                break
            # Move towards it until a coefficient reaches 0, and let that column go.
            now = x[used]
            lengths = np.where(goal > 0, np.inf, now / np.maximum(now - goal, 1e-300))
            first = int(lengths.argmin())
            x[used] = np.maximum(now + lengths[first] * (goal - now), 0)
            x[used.pop(first)] = 0
            if used:
                new_q, new_r = scipy.linalg.qr_delete(
                    q[:, :k], r[:k, :k], first, which="col", check_finite=False
                )
                q[:, : k - 1], r[: k - 1, : k - 1] = new_q[:, : k - 1], new_r[: k - 1]
                projections[: k - 1] = target @ q[:, : k - 1]
        residual = target - q[:, :k] @ projections[:k]
    raise ValueError("Non-negative least squares did not converge. Drop nearly dependent columns.")
