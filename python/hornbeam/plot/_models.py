"""Pictures of how a model learned, and from what."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from hornbeam._evaluation.evaluate import evaluate
from hornbeam.plot._axes import axes_or_new, literal, require, require_count, require_estimator


def plot_loss_curve(model: Any, *, ax: Any = None) -> Any:
    """Draw a network's training loss by epoch, and its validation score if it stopped early."""
    require_estimator(model)
    model = model[-1] if isinstance(model, Pipeline) else model
    check_is_fitted(model)
    if (losses := getattr(model, "loss_curve_", None)) is None:
        raise ValueError(f"This {type(model).__name__} has no loss_curve_.")
    ax = axes_or_new(ax, xlabel="Epoch", ylabel="Training loss")
    lines = ax.plot(np.arange(1, len(losses) + 1), losses, label="Training loss")
    if (scores := getattr(model, "validation_scores_", None)) is not None:
        right = ax.twinx()
        right.set_ylabel("Validation score")
        lines += right.plot(np.arange(1, len(scores) + 1), scores, "C1", label="Validation score")
        ax.legend(handles=lines, loc="center right")
    return ax


def plot_validation_curve(
    estimator: Any, X: Any, y: Any, parameter: str, values: Any, *, ax: Any = None, **options: Any
) -> Any:
    """Draw training and test error against a parameter. The options are `evaluate`'s."""
    require_estimator(estimator)
    require(np.iterable(values) and not isinstance(values, str), "values must be a list", values)
    if not (values := list(values)):
        raise ValueError(f"values must have at least one value of {parameter} to try.")
    reports = [
        evaluate(clone(estimator).set_params(**{parameter: value}), X, y, **options)
        for value in values
    ]
    metric = "error" if is_classifier(estimator) else "rmse"
    ax = axes_or_new(ax, xlabel=literal(parameter), ylabel="Error" if metric == "error" else "RMSE")
    are_numbers = all(isinstance(value, Real) for value in values)
    places = values if are_numbers else [literal(value) for value in values]
    if are_numbers and max(values) >= 100 * min(values) > 0:
        ax.set_xscale("log")
    for key, name in ((f"train_{metric}", "Training"), (metric, "Test")):
        mean, std = np.array([(report.mean[key], report.std[key]) for report in reports]).T
        (line,) = ax.plot(places, mean, "o-", ms=4, label=name)
        ax.fill_between(places, mean - std, mean + std, color=line.get_color(), alpha=0.15, lw=0)
    ax.legend()
    return ax


def plot_ensemble_error(
    model: Any, X: Any, y: Any, *, label: str | None = None, ax: Any = None
) -> Any:
    """Draw the error rate, or the mean squared error, of the first 1, 2, ... members.

    For a boosted model X and y may be any rows. For a forest they must be its training rows, each
    of which is predicted by the trees that did not draw it.
    """
    require_estimator(model)
    if hasattr(model, "staged_predict"):
        truth, usual = np.asarray(y).ravel(), "Given rows"
        errors = [
            np.mean(predicted != truth if is_classifier(model) else (predicted - truth) ** 2)
            for predicted in model.staged_predict(X)
        ]
    elif hasattr(model, "oob_error_curve"):
        errors, usual = model.oob_error_curve(X, y), "Out of bag"
    else:
        raise TypeError(f"Expected a forest or a boosted model, got {type(model).__name__}.")
    ax = axes_or_new(
        ax, xlabel="Members", ylabel="Error" if is_classifier(model) else "Mean squared error"
    )
    ax.plot(np.arange(1, len(errors) + 1), errors, label=literal(label or usual))
    ax.legend()
    return ax


def plot_importances(
    source: Any, feature_names: Any = None, *, top: int = 20, ax: Any = None
) -> Any:
    """Draw the `top` of a model's `feature_importances_`, or of a permutation result."""
    require_count("top", top)
    if is_permuted := hasattr(source, "importances_mean"):
        values, spreads = source.importances_mean, source.importances_std
    else:
        if hasattr(source, "fit") and not isinstance(source, type):
            check_is_fitted(source)
        expected = "Expected a model with feature_importances_, or a permutation importance"
        require(np.ndim(getattr(source, "feature_importances_", 0)) == 1, expected, source)
        values = source.feature_importances_
    if feature_names is None:
        feature_names = getattr(
            source, "feature_names_in_", [f"x[{j}]" for j in range(len(values))]
        )
    if len(names := list(feature_names)) != len(values):
        raise ValueError(f"feature_names must have {len(values)} items, not {len(names)}.")
    order = np.argsort(-values, kind="stable")[:top][::-1]
    measure = "Loss when shuffled" if is_permuted else "Fraction of the decrease in impurity"
    ax = axes_or_new(ax, (6.4, 1 + 0.25 * len(order)), xlabel=measure)
    ax.barh(range(len(order)), values[order], xerr=spreads[order] if is_permuted else None)
    ax.set_yticks(range(len(order)), [literal(names[j]) for j in order])
    ax.margins(y=0.01)
    return ax
