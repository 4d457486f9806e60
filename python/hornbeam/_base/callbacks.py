"""Reports a fit and its steps to scikit-learn's callbacks, which older releases do not have."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import get_routing_for_object

from hornbeam._base.sklearn_private import callback_scope, callbacks_of


class FitReporter:
    def __init__(self, estimator: Any, context: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._estimator, self._context = estimator, context
        self._step: Any = None
        self._X, self._y, self._sample_weight = X, y, sample_weight

    def reach(self, step_name: str, attributes: dict[str, Any]) -> bool:
        """Report the starting model, or that after a step. Return whether to stop."""
        step, self._step = self._step, None
        if step is not None and self.call(step, "on_fit_task_end", attributes):
            return True
        self._step = self._context.subcontext(task_name=step_name)
        self.call(self._step, "on_fit_task_begin", attributes)
        return False

    def finish(self) -> None:
        if self._step is not None:  # it was announced, but not taken
            self._step.call_on_fit_task_end(estimator=self._estimator)
        self.call(self._context, "on_fit_task_end", {})

    def call(self, context: Any, hook: str, attributes: dict[str, Any] | None) -> Any:
        weights = {} if self._sample_weight is None else {"sample_weight": self._sample_weight}
        if weights and get_config()["enable_metadata_routing"]:
            routing = get_routing_for_object(callbacks_of(self._estimator))
            weights = weights if routing.consumes(hook, weights) else {}
        return getattr(context, f"call_{hook}")(
            estimator=self._estimator,
            X=self._X,
            y=self._y,
            metadata=weights,
            reconstruction_attributes=attributes,
        )


@contextmanager
def reporting(
    estimator: Any, X: Any, y: Any, sample_weight: Any, max_steps: int
) -> Iterator[FitReporter | None]:
    """Yield a reporter for one fit, or None if the estimator has no callbacks."""
    if not callbacks_of(estimator):
        yield None
        return
    with callback_scope(estimator, max_steps + 1) as context:
        reporter = FitReporter(estimator, context, X, y, sample_weight)
        reporter.call(context, "on_fit_task_begin", None)
        yield reporter
        reporter.finish()
