"""Pictures of models and reports. Each draws on matplotlib axes, and returns them."""

from importlib.util import find_spec

if not find_spec("matplotlib"):
    raise ImportError('hornbeam.plot needs matplotlib: pip install "hornbeam[plot]"')

from hornbeam.plot._boundaries import plot_decision_boundaries
from hornbeam.plot._models import (
    plot_ensemble_error,
    plot_importances,
    plot_loss_curve,
    plot_validation_curve,
)
from hornbeam.plot._reports import (
    plot_calibration,
    plot_comparison,
    plot_confusion_matrix,
    plot_precision_recall,
    plot_residuals,
    plot_roc,
)
from hornbeam.plot._returns import plot_returns
from hornbeam.plot._shap import plot_shap
from hornbeam.plot._tree import plot_tree

__all__ = [
    "plot_calibration",
    "plot_comparison",
    "plot_confusion_matrix",
    "plot_decision_boundaries",
    "plot_ensemble_error",
    "plot_importances",
    "plot_loss_curve",
    "plot_precision_recall",
    "plot_residuals",
    "plot_returns",
    "plot_roc",
    "plot_shap",
    "plot_tree",
    "plot_validation_curve",
]
