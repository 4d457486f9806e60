"""The classic learners as scikit-learn estimators, over a fast C++ core."""

from hornbeam._base import openmp as _openmp  # noqa: F401 (it must be the one to load the core)
from hornbeam._boosting.exact import GradientBoostingClassifier, GradientBoostingRegressor

# isort: split
import sys as _sys
import typing as _typing
from importlib import import_module as _import_module

from hornbeam import export
from hornbeam._auto.estimators import AutoClassifier, AutoRegressor
from hornbeam._base.config import __version__, show_config
from hornbeam._bayes.classifier import NaiveBayesClassifier
from hornbeam._boosting.histogram import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from hornbeam._drop_in.missing_names import missing_name_error as _missing_name_error
from hornbeam._drop_in.patching import patch_sklearn, unpatch_sklearn
from hornbeam._ensembles.adaboost import AdaBoostClassifier, AdaBoostRegressor
from hornbeam._ensembles.bagging import BaggingClassifier, BaggingRegressor
from hornbeam._ensembles.majority import MajorityBoostClassifier
from hornbeam._ensembles.one_class import OneClass as _OneClass
from hornbeam._evaluation.compare import compare
from hornbeam._evaluation.encoder import NumericEncoder
from hornbeam._evaluation.evaluate import agreement, evaluate
from hornbeam._evaluation.prequential import prequential
from hornbeam._linear.elastic_net import ElasticNet, Lasso
from hornbeam._linear.least_squares import LinearRegression
from hornbeam._linear.linear_svc import LinearSVC
from hornbeam._linear.logistic import LogisticRegression
from hornbeam._linear.perceptron import Perceptron
from hornbeam._linear.ridge import Ridge
from hornbeam._linear.sgd import SGDClassifier, SGDRegressor
from hornbeam._neighbors.estimators import KNeighborsClassifier, KNeighborsRegressor
from hornbeam._networks.belief import DeepBeliefClassifier
from hornbeam._networks.boltzmann import BernoulliRBM
from hornbeam._networks.convolutional import ConvNetClassifier
from hornbeam._networks.mixture import MixtureDensityRegressor
from hornbeam._networks.mlp import MLPClassifier, MLPRegressor
from hornbeam._networks.rbf import RBFNetworkClassifier, RBFNetworkRegressor
from hornbeam._networks.recurrent import RecurrentClassifier, RecurrentRegressor
from hornbeam._persistence.allowed import register as _register
from hornbeam._persistence.files import load, save
from hornbeam._persistence.migrations import provide_pickled_names as _provide_pickled_names
from hornbeam._reinforcement.agent import DQNAgent
from hornbeam._streams.hoeffding import (
    HoeffdingTreeClassifier,
    HoeffdingTreeRegressor,
    StreamingRandomForestClassifier,
)
from hornbeam._streams.mondrian import MondrianForestClassifier, MondrianForestRegressor
from hornbeam._svm.svc import SVC
from hornbeam._svm.svr import SVR
from hornbeam._trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from hornbeam._trees.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from hornbeam._trees.isolation import IsolationForest
from hornbeam._trees.multiway import C45Classifier, ID3Classifier
from hornbeam._trees.random_forest import RandomForestClassifier, RandomForestRegressor
from hornbeam.export._registration import (
    register_with_other_packages as _register_with_other_packages,
)

__all__ = [
    "SVC",
    "SVR",
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AutoClassifier",
    "AutoRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "BernoulliRBM",
    "C45Classifier",
    "ConvNetClassifier",
    "DQNAgent",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "DeepBeliefClassifier",
    "ElasticNet",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "HoeffdingTreeClassifier",
    "HoeffdingTreeRegressor",
    "ID3Classifier",
    "IsolationForest",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "Lasso",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "MajorityBoostClassifier",
    "MixtureDensityRegressor",
    "MondrianForestClassifier",
    "MondrianForestRegressor",
    "NaiveBayesClassifier",
    "NumericEncoder",
    "Perceptron",
    "RBFNetworkClassifier",
    "RBFNetworkRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RecurrentClassifier",
    "RecurrentRegressor",
    "Ridge",
    "SGDClassifier",
    "SGDRegressor",
    "StreamingRandomForestClassifier",
    "__version__",
    "agreement",
    "compare",
    "evaluate",
    "export",
    "load",
    "patch_sklearn",
    "prequential",
    "save",
    "show_config",
    "unpatch_sklearn",
]

# Pickles name a class by its module, and must outlive any move of the private ones.
for _name in __all__:
    if isinstance(_public := globals()[_name], type):
        _public.__module__ = __name__
        _register(_public)
_register(_OneClass)  # which model files hold inside other models
_provide_pickled_names()
_register_with_other_packages()

if _typing.TYPE_CHECKING:  # a checker that saw `__getattr__` would accept any name
    from hornbeam import dask as dask
    from hornbeam import plot as plot
else:

    def __getattr__(name):
        if name in ("dask", "plot"):  # their libraries are optional, and slow to import
            return _import_module(f"hornbeam.{name}")
        raise _missing_name_error(name, _sys._getframe(1))
