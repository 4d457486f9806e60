"""How classifiers divide the plane."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot
from sklearn import datasets as synthetic
from sklearn.base import clone, is_classifier
from sklearn.model_selection import train_test_split

from hornbeam._evaluation.compare import name_estimators
from hornbeam._evaluation.lineup import default_lineup
from hornbeam.plot._axes import literal, require, require_estimator

PIXELS = 200
TYPICAL_POINTS = 200  # which sets the network's batches and epochs
COLOURS = np.array([colormaps["tab10"](index)[:3] for index in range(10)])


def plot_decision_boundaries(
    estimators: Any = None, datasets: Any = None, *, axes: Any = None
) -> Any:
    """Draw a row for each two-column data set, with a column for each classifier.

    Both are lists, or dicts by name, and a data set is (X, y). By default they are `compare`'s
    learners and three synthetic sets. Each classifier learns from 70% of the points, and its
    corner shows its accuracy on the rest. Returns the array of axes.
    """
    learners = _default_learners() if estimators is None else name_estimators(estimators)
    for learner in learners.values():
        require_estimator(learner)
        require(is_classifier(learner), "Expected a classifier", learner)
    datasets = _synthetic_sets() if datasets is None else datasets
    if not isinstance(datasets, Mapping):
        datasets = {f"Set {number}": dataset for number, dataset in enumerate(datasets, 1)}
    _check_datasets(datasets)
    shape = len(datasets), len(learners)
    if axes is None:
        axes = pyplot.subplots(
            *shape, figsize=(1.7 * shape[1] + 0.3, 1.7 * shape[0] + 0.3), layout="constrained"
        )[1]
    if np.size(axes) != shape[0] * shape[1]:
        raise ValueError(f"axes must be {shape[0]} by {shape[1]}, but there are {np.size(axes)}.")
    axes = np.reshape(axes, shape)
    for row, (name, (X, y)) in zip(axes, datasets.items(), strict=True):
        row[0].set_ylabel(literal(name))
        for ax, learner in zip(row, learners.values(), strict=True):
            _draw(ax, clone(learner), np.asarray(X, float), np.asarray(y))
    for ax, name in zip(axes[0], learners, strict=True):
        ax.set_title(literal(name.removesuffix("Classifier")), size=10)
    return axes


def _default_learners() -> dict[str, Any]:
    _, *learners = default_lineup(True, TYPICAL_POINTS, 0).values()
    return name_estimators(learners)


def _check_datasets(datasets: Mapping[Any, Any]) -> None:
    if not datasets:
        raise ValueError("datasets must have at least one data set.")
    for name, dataset in datasets.items():
        is_pair = isinstance(dataset, tuple | list) and len(dataset) == 2
        require(is_pair, "datasets must be a list or a dict of (X, y) pairs", dataset)
        if (shape := np.shape(dataset[0]))[1:] != (2,):
            raise ValueError(f"Data set {name!r} must have two columns, but has shape {shape}.")


def _synthetic_sets() -> dict[str, Any]:
    return {
        "Moons": synthetic.make_moons(300, noise=0.25, random_state=0),
        "Circles": synthetic.make_circles(300, noise=0.15, factor=0.45, random_state=0),
        "Blobs": synthetic.make_blobs(300, cluster_std=0.9, random_state=0),
    }


def _draw(ax: Any, model: Any, X: Any, y: Any) -> None:
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    model.fit(X_train, y_train)
    low, high = np.nanmin(X, axis=0), np.nanmax(X, axis=0)
    margin = np.where(high > low, (high - low) / 10, 1)
    across, up = np.linspace(low - margin, high + margin, PIXELS).T
    grid = np.dstack(np.meshgrid(across, up)).reshape(-1, 2)
    classes = np.unique(y)

    def colours(labels: Any) -> Any:
        return COLOURS[np.searchsorted(classes, labels) % len(COLOURS)]

    depth = 0.45
    if hasattr(model, "predict_proba"):  # paler where it is unsure
        probabilities = np.sort(np.pad(model.predict_proba(grid), ((0, 0), (1, 0))))
        depth *= 0.25 + 0.75 * (probabilities[:, -1:] - probabilities[:, -2:-1])
    image = (1 - depth * (1 - colours(model.predict(grid)))).reshape(PIXELS, PIXELS, 3)
    ax.imshow(image, origin="lower", extent=(*across[[0, -1]], *up[[0, -1]]), aspect="auto")
    ax.scatter(*X.T, c=colours(y), s=7, edgecolors="white", linewidths=0.3)
    accuracy = f"{model.score(X_test, y_test):.2f}"
    ax.text(0.97, 0.03, accuracy, ha="right", va="bottom", size=9, transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
