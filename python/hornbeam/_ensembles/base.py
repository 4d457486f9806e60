"""What boosting and bagging share: a member to copy, one table to fit it to, and the result."""

from copy import deepcopy
from typing import Any, ClassVar, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.parameters import CATEGORICAL_CONSTRAINTS
from hornbeam._base.sampling import ColumnSampling, Seeds
from hornbeam._base.sklearn_private import HasMethods, num_samples
from hornbeam._base.slicing import as_given
from hornbeam._data.input import Blocks
from hornbeam._data.names import check_columns, record_columns
from hornbeam._data.records import list_records
from hornbeam._data.schema import Schema
from hornbeam._data.targets import Floats, read_labels, read_regression_targets
from hornbeam._ensembles.model_ensemble import ModelEnsemble
from hornbeam._ensembles.model_fitter import ModelFitter
from hornbeam._ensembles.routing import MemberParams
from hornbeam._trees.base import matches_columns
from hornbeam._trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from hornbeam._trees.ensemble import Combination, TreeEnsemble
from hornbeam._trees.fitter import TreeFitter
from hornbeam._trees.members import Members, sequence_of_members
from hornbeam._trees.multiway import C45Classifier, ID3Classifier
from hornbeam._trees.targets import ClassTargets, squeezed, targets_of

# A subclass may have another `fit`, and so is treated as any other estimator.
PACKED_TREES = (DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, C45Classifier)

MemberFitter = TreeFitter | ModelFitter
Ensemble = TreeEnsemble | ModelEnsemble


class TrainingData(NamedTuple):
    """A table that has been read for a fit."""

    data: Any  # blocks if the members are our trees, and otherwise X as it was given
    tree: Any = None  # a copy of the member that knows the table's columns


def _has_trees(ensemble: "EnsembleEstimator") -> bool:
    if "_models" in vars(ensemble):
        raise AttributeError(f"SHAP values need hornbeam's trees, not {ensemble.estimator_!r}.")
    return True


@sequence_of_members
class EnsembleEstimator(MetaEstimatorMixin, Estimator):
    estimator: Any
    categorical_features: Any
    verbose: int
    classes_: NDArray[Any]
    n_classes_: int
    estimator_: Any
    _seeds: Seeds
    # Our trees are kept as one forest, and any other members as they are.
    _forest: _core.Forest
    _schema: Schema
    _models: tuple[Any, ...]

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Estimator._parameter_constraints,
        **CATEGORICAL_CONSTRAINTS,
        "estimator": [HasMethods(["fit", "predict"]), None],
    }
    _state_names = Estimator._state_names | {
        *("_seeds", "_forest", "_schema", "_columns_with_gaps", "_models", "_frame_library"),
        *("estimator_", "classes_", "n_classes_"),
    }
    _model_name = "_seeds"
    _default_depth: ClassVar[int | None]

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members. Our trees are unpacked on first use."""
        check_is_fitted(self)
        return self._derive("members", self._list_members)

    @available_if(_has_trees)  # type: ignore[untyped-decorator]
    def shap_values(self, X: Any) -> Floats:
        """Return how much each feature adds to `expected_value_` in each row's prediction.

        The members must be hornbeam's trees. The values are shaped as a forest's, and explain
        `AdaBoostClassifier.decision_function`, the mean of `AdaBoostRegressor`'s members weighted
        by their votes, and otherwise `predict` or `predict_proba` (the soft one, in bagging).
        """
        blocks = self._read_queries(X)
        ensemble = self._explained()
        values = ensemble.shap_values(blocks)
        if ensemble.forest.task.multiway and not np.allclose(
            values.sum(axis=1) + self._derive("expected", ensemble.expected_value),
            self._explained_scores(blocks),
        ):
            raise ValueError(
                "X has missing or unseen values, for which an ID3 or C4.5 member blends several "
                "leaves before it votes. SHAP values cannot explain that."
            )
        return self._from_scores(values)

    @property
    def expected_value_(self) -> Any:
        """The mean prediction over the trees' training rows, from which SHAP values start."""
        check_is_fitted(self)
        _has_trees(self)
        return self._from_scores(self._derive("expected", self._explained().expected_value).copy())

    def _ensemble(self) -> Ensemble:
        """The members, and how they combine."""
        raise NotImplementedError

    def _explained(self) -> Any:
        return self._ensemble()

    def _explained_scores(self, blocks: Blocks) -> Floats:
        return np.asarray(self._explained().scores(blocks))

    def _from_scores(self, scores: Floats) -> Floats:
        """What `shap_values` explains: a linear function of the last axis of the scores."""
        return scores if isinstance(self, ClassifierMixin) else squeezed(scores)

    def _templates(self) -> list[Any]:
        if isinstance(self.estimator, list | tuple):
            return list(self.estimator)
        if self.estimator is not None:
            return [self.estimator]
        tree = (
            DecisionTreeClassifier if isinstance(self, ClassifierMixin) else DecisionTreeRegressor
        )
        return [tree(max_depth=self._default_depth)]

    def _checked_templates(self) -> list[Any]:
        return self.estimator_ if isinstance(self.estimator_, list) else [self.estimator_]

    def _read_table(self, X: Any, schema: Schema | None = None) -> TrainingData:
        """Check the members, and read X as far as they need. `schema` is that of a warm start."""
        templates = [self._checked(template) for template in self._templates()]
        if not templates:
            raise ValueError("estimator is an empty list.")
        self.estimator_ = templates if isinstance(self.estimator, list | tuple) else templates[0]
        first = templates[0]
        is_packed = type(first) in PACKED_TREES and vars(first).get("ccp_alpha") != "cv"
        if len(templates) > 1 or not is_packed:
            X = X if issparse(X) and X.format == "csc" else as_given(self, X)
            record_columns(self, X)
            if nw.dependencies.is_into_dataframe(X):
                self._frame_library = nw.from_native(X).implementation.value
            return TrainingData(X)
        tree = clone(first)
        tree._validate_params()
        tree.n_jobs = self.n_jobs
        blocks = tree._read_table(X, schema)
        shared = (Estimator._state_names | {"_schema"}) & vars(tree).keys()
        self.__dict__.update({name: vars(tree)[name] for name in shared})
        return TrainingData(blocks, tree)

    def _checked(self, template: Any) -> Any:
        if not (hasattr(template, "fit") and hasattr(template, "predict")):
            raise TypeError(f"estimator holds {template!r}, which lacks fit or predict.")
        is_other_kind = is_regressor if is_classifier(self) else is_classifier
        if hasattr(template, "__sklearn_tags__") and is_other_kind(template):
            raise ValueError(f"{type(self).__name__} cannot have {template!r} as its estimator.")
        template = clone(template)
        if self.categorical_features is not None:
            template.set_params(categorical_features=self.categorical_features)
        return template

    def _read_target(self, y: Any, X: Any) -> NDArray[Any]:
        """Return class indices or regression targets."""
        if not is_classifier(self):
            return read_regression_targets(self, y, num_samples(X))
        self.classes_, labels = read_labels(self, y, num_samples(X))
        self.n_classes_ = len(self.classes_)
        return labels

    def _member_classes(self) -> NDArray[Any] | None:
        """The labels that the members know the classes by."""
        return vars(self).get("classes_")

    def _fitter(
        self,
        training: TrainingData,
        y: NDArray[Any],
        columns: ColumnSampling | None = None,
        params: MemberParams = (),
    ) -> MemberFitter:
        (data, tree), classes = training, self._member_classes()
        if tree is None:
            templates = self._checked_templates()
            if not all(isinstance(template, Estimator) for template in templates):
                data, y = deepcopy((data, y))  # other libraries' models may keep views of them
            return ModelFitter(templates, data, y, classes, columns, self.n_jobs, params)
        tree.n_outputs_ = y[0].size
        if classes is not None:
            ClassTargets([classes]).store(tree)
        fitter = TreeFitter(tree, data, y, columns)
        # The member's class weights apply to whichever rows it draws.
        if (by_row := targets_of(tree).weigh(tree, y, None)) is not None:
            by_class = np.zeros(tree.n_classes_)
            by_class[y] = by_row
            fitter.settings.class_weights = by_class.tolist()
        return fitter

    def _member_columns(self) -> Any:
        """By member, the columns that it reads; None if each reads all."""
        return None

    def _combined(self, weights: Floats | None, combine: Combination, votes: bool) -> Ensemble:
        if "_models" in vars(self):
            members = self._models, self._member_classes(), self._member_columns()
            return ModelEnsemble(*members, weights, combine, votes, self.n_jobs)
        return TreeEnsemble(self._forest, weights, None, combine, votes, False, self.n_jobs)

    def _predict_labels(self, X: Any, params: MemberParams = ()) -> NDArray[Any]:
        queries = self._read_queries(X)
        return self.classes_.take(self._asking(params).classes(queries, (self.n_classes_,)))  # type: ignore[no-any-return]

    def _predict_scores(self, X: Any, params: MemberParams = ()) -> Floats:
        queries = self._read_queries(X)
        return self._asking(params).scores(queries)

    def _asking(self, params: MemberParams) -> Ensemble:
        """The ensemble, passing these arguments to its members. Our trees have no use for any."""
        ensemble = self._ensemble()
        if params and isinstance(ensemble, ModelEnsemble):
            return ensemble._replace(params=params)
        return ensemble

    def _read_queries(self, X: Any) -> Blocks | Any:
        self._require_fitted()
        return self._read_known_columns(X)

    def _read_known_columns(self, X: Any) -> Blocks | Any:
        if "_schema" in vars(self):
            return self._schema.read(self, X)
        if rows := list_records(self, X):
            values = map(list, zip(*rows, strict=True))
            columns = dict(zip(self.feature_names_in_, values, strict=True))
            return nw.from_dict(columns, backend=self._frame_library).to_native()
        X = as_given(self, X)
        check_columns(self, X)
        return X

    def _list_members(self) -> Members:
        if "_models" in vars(self):
            return Members(self._models)
        target: dict[str, Any] = {"n_outputs_": self._forest.task.outputs}
        if (classes := self._member_classes()) is not None:
            target |= {"classes_": classes, "n_classes_": len(classes)}
        return Members(
            self._checked_templates()[0]._as_members(self, target, self._member_columns())
        )

    def _check_state(self) -> None:
        fitted = vars(self)
        members = fitted.get("_forest", fitted.get("_models", ()))
        fits = "_forest" not in fitted or (
            matches_columns(self)
            and np.shape(fitted.get("classes_", ())) == (members.task.classes,)
        )
        if not fits or np.shape(fitted.get("_seeds", ())) != (len(members),):
            raise ValueError("Damaged model: its members do not match its columns or classes.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        members = [
            get_tags(model) for model in self._templates() if hasattr(model, "__sklearn_tags__")
        ]
        tags.input_tags.sparse = all(member.input_tags.sparse for member in members)
        tags.input_tags.allow_nan = all(member.input_tags.allow_nan for member in members)
        return tags
