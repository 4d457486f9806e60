"""The classic learners as scikit-learn estimators, over a fast C++ core."""

from hornbeam._config import __version__, show_config
from hornbeam._trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from hornbeam._trees.random_forest import RandomForestClassifier, RandomForestRegressor

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "__version__",
    "show_config",
]

# Pickles name a class by its module, and must outlive any move of the private ones.
for _name in __all__:
    if isinstance(_public := globals()[_name], type):
        _public.__module__ = __name__
