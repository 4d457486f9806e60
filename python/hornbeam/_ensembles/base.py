"""What boosting and bagging share: a member to copy, one table to teach it on, and the result."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.sampling import Seeds
from hornbeam._base.sklearn_private import HasMethods, num_samples
from hornbeam._base.slicing import as_given
from hornbeam._data.input import Blocks, list_records
from hornbeam._data.names import check_columns, record_columns
from hornbeam._data.schema import CATEGORICAL_CONSTRAINTS, Schema
from hornbeam._data.targets import read_labels, read_regression_targets
from hornbeam._ensembles.committees import Committee, ModelCommittee, TreeCommittee
from hornbeam._ensembles.teachers import ModelTeacher, Teacher, TreeTeacher
from hornbeam._trees.base import describe_columns, matches_columns
from hornbeam._trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from hornbeam._trees.members import HasMembers, Members
from hornbeam._trees.multiway import C45Classifier, ID3Classifier

# A subclass may have a `fit` of its own, and so is treated as any other estimator.
PACKED_TREES = (DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, C45Classifier)


class Lesson(NamedTuple):
    """A table that has been read for a fit."""

    data: Any  # blocks if the members are our trees, and otherwise X as it was given
    tree: Any = None  # a copy of the member that knows the table's columns


class Ensemble(HasMembers, Estimator):
    estimator: Any
    categorical_features: Any
    verbose: int
    classes_: NDArray[Any]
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

    def _templates(self) -> list[Any]:
        if self.estimator is not None:
            return (
                list(self.estimator)
                if isinstance(self.estimator, list | tuple)
                else [self.estimator]
            )
        tree = (
            DecisionTreeClassifier if isinstance(self, ClassifierMixin) else DecisionTreeRegressor
        )
        return [tree(max_depth=self._default_depth)]

    def _checked_templates(self) -> list[Any]:
        return self.estimator_ if isinstance(self.estimator_, list) else [self.estimator_]

    def _read_table(self, X: Any, schema: Schema | None = None) -> Lesson:
        """Check the members, and read X as far as they need. `schema` is that of a warm start."""
        templates = [self._checked(own) for own in self._templates()]
        if not templates:
            raise ValueError("estimator is an empty list.")
        self.estimator_ = templates if isinstance(self.estimator, list | tuple) else templates[0]
        first = templates[0]
        if (
            len(templates) > 1
            or type(first) not in PACKED_TREES
            or vars(first).get("ccp_alpha") == "cv"
        ):
            X = as_given(self, X)
            record_columns(self, X)
            if nw.dependencies.is_into_dataframe(X):
                self._frame_library = nw.from_native(X).implementation.value
            return Lesson(X)
        tree = clone(first)
        tree._validate_params()
        tree.n_jobs = self.n_jobs
        blocks = tree._read_table(X, schema)
        shared = (Estimator._state_names | {"_schema"}) & vars(tree).keys()
        self.__dict__.update({name: vars(tree)[name] for name in shared})
        return Lesson(blocks, tree)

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
        """Return class indices or quantities."""
        if not is_classifier(self):
            return read_regression_targets(self, y, num_samples(X))
        self.classes_, labels = read_labels(self, y, num_samples(X))
        self.n_classes_ = len(self.classes_)
        return labels

    def _member_classes(self) -> NDArray[Any] | None:
        """The labels that the members know the classes by."""
        return vars(self).get("classes_")

    def _teacher(self, lesson: Lesson, y: NDArray[Any], columns: int | None = None) -> Teacher:
        classes = self._member_classes()
        if lesson.tree is None:
            templates, X = self._checked_templates(), lesson.data
            if not all(isinstance(template, Estimator) for template in templates):
                X, y = deepcopy((X, y))  # other libraries' models may keep views of them
            return ModelTeacher(templates, X, y, classes, self.n_jobs)
        lesson.tree.n_outputs_ = y[0].size
        if classes is not None:
            lesson.tree._set_classes([classes])
        teacher = TreeTeacher(lesson.tree, lesson.data, y, columns or self.n_features_in_)
        self._columns_with_gaps = teacher.grower.columns_with_gaps()
        return teacher

    def _keep_members(self, members: Sequence[Any]) -> None:
        if isinstance(members[0], _core.Forest):
            self._forest = _core.Forest.join(members)
        else:
            self._models = tuple(members)

    def _member_columns(self) -> Any:
        """By member, the columns that it reads; None if each reads all."""
        return None

    def _committee(self) -> Committee:
        self._require_fitted()
        if "_models" in vars(self):
            return ModelCommittee(
                self._models, self._member_classes(), self.n_jobs, self._member_columns()
            )
        return TreeCommittee(self._forest, self.n_jobs)

    def _read_queries(self, X: Any) -> Blocks | Any:
        if "_schema" in vars(self):
            return self._schema.read(self, X)
        if rows := list_records(self, X):
            columns = dict(
                zip(self.feature_names_in_, map(list, zip(*rows, strict=True)), strict=True)
            )
            return nw.from_dict(columns, backend=self._frame_library).to_native()
        X = as_given(self, X)
        check_columns(self, X)
        return X

    def _list_members(self) -> Members:
        if "_models" in vars(self):
            return Members(self._models)
        like = describe_columns(self) | {"n_outputs_": self._forest.task.outputs}
        if (classes := self._member_classes()) is not None:
            like |= {"classes_": classes, "n_classes_": len(classes)}
        (template,) = self._checked_templates()
        columns = self._member_columns()
        return Members(
            template._as_member(
                self._forest.tree(i), seed, like, None if columns is None else columns[i]
            )
            for i, seed in enumerate(self._seeds.tolist())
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
        members = [get_tags(own) for own in self._templates() if hasattr(own, "__sklearn_tags__")]
        tags.input_tags.sparse = all(own.input_tags.sparse for own in members)
        tags.input_tags.allow_nan = all(own.input_tags.allow_nan for own in members)
        return tags
