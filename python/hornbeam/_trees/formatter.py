"""A tree's tests and leaves in the user's names, for every kind of export."""

import datetime
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hornbeam._base.text import printable
from hornbeam._data.columns import Category
from hornbeam._trees.targets import class_targets_of

MISSING = "missing"


class Condition(NamedTuple):
    """What one or more branches demand of one column."""

    low: float = -np.inf  # the value is above this
    high: float = np.inf  # and at most this
    only: frozenset[Category | None] | None = None  # the categories allowed, or else
    barred: frozenset[Category | None] = frozenset()  # those that are not
    takes_missing: bool = True

    @property
    def is_only_missing(self) -> bool:
        return self.low == np.inf or self.high == -np.inf

    def merged(self, other: "Condition") -> "Condition":
        allowed = [part.only for part in (self, other) if part.only is not None]
        barred = self.barred | other.barred
        return Condition(
            max(self.low, other.low),
            min(self.high, other.high),
            allowed[0].intersection(*allowed) - barred if allowed else None,
            barred,
            self.takes_missing and other.takes_missing,
        )


class TreeFormatter:
    trims_zeros = False

    def __init__(
        self, model: Any, feature_names: Any, class_names: Any, decimals: int | None, unnamed: str
    ) -> None:
        """`unnamed` is the pattern for columns without names. No `decimals` means exact."""
        model = model.to_decision_tree() if hasattr(model, "to_decision_tree") else model
        if not hasattr(model, "export_rules"):
            raise TypeError(f"Expected one of hornbeam's single trees, got {type(model).__name__}.")
        check_is_fitted(model)
        self.tree, self.decimals, self._model = model.tree_, decimals, model
        self.is_multiway = model._forest.task.multiway
        self.criterion = model._forest.task.criterion.name
        self._with_missing = set(model._columns_with_gaps)
        count = self.tree.n_features
        if feature_names is None:
            feature_names = getattr(model, "feature_names_in_", model._column_names or None)
        if feature_names is None:
            feature_names = [unnamed.format(column) for column in range(count)]
        if len(feature_names) != count:
            raise ValueError(
                f"feature_names must contain {count} elements, got {len(feature_names)}"
            )
        self.features = list(feature_names)
        self.classes: Any = class_targets_of(model).classes if hasattr(model, "classes_") else None
        if self.classes and class_names is not None and not isinstance(class_names, bool):
            given = [class_names] if self.tree.n_outputs == 1 else class_names
            if [len(names) for names in given] != self.tree.n_classes.tolist():
                raise ValueError(f"class_names must name each of the classes, {model.classes_}.")
            self.classes = [list(names) for names in given]

    def condition(self, node: int) -> Condition:
        """What leads from its parent to this node."""
        tree = self.tree
        parent = tree.parent[node]
        is_first = node == parent + 1
        takes_missing = not self.is_multiway and is_first == bool(tree.missing_go_to_left[parent])
        threshold = tree.threshold[parent]
        if not np.isnan(threshold):
            low, high = (-np.inf, threshold) if is_first else (threshold, np.inf)
            return Condition(low, high, takes_missing=takes_missing)
        if (categories := tree.levels(node)) is not None:
            return Condition(only=frozenset(categories), takes_missing=False)
        encoding = self._model._schema[tree.feature[parent]]
        listed = frozenset(encoding.categories[number] for number in tree._nodes.categories(parent))
        return Condition(barred=listed, takes_missing=takes_missing)

    def phrase(self, column: int, condition: Condition) -> str:
        """The condition in words, apart from any missing values that go along."""
        name = printable(self.features[column])
        if condition.only is not None:
            return f"{name} {self._among(column, condition.only, '=', 'in')}"
        if condition.barred:
            return f"{name} {self._among(column, condition.barred, '!=', 'not in')}"
        if condition.is_only_missing:
            return f"{name} is {MISSING}"
        low, high = (self._value(column, bound) for bound in condition[:2])
        if condition.low == -np.inf:
            return f"{name} is not {MISSING}" if condition.high == np.inf else f"{name} <= {high}"
        return f"{name} > {low}" if condition.high == np.inf else f"{low} < {name} <= {high}"

    def mentions_missing(self, column: int, condition: Condition) -> bool:
        """Whether it is worth saying that missing values go along: the training rows had some."""
        return (
            condition.takes_missing
            and not condition.is_only_missing
            and column in self._with_missing
        )

    def branch(self, node: int) -> str:
        return self.phrase(self.tree.feature[self.tree.parent[node]], self.condition(node))

    def number(self, value: float) -> str:
        if self.decimals is None:
            return f"{value:.6g}"
        text = f"{value:.{self.decimals}f}"
        return text.rstrip("0").rstrip(".") if self.trims_zeros and "." in text else text

    @staticmethod
    def category(category: Category | None) -> str:
        """Quoted only where it could be misread."""
        if category is None:
            return f"({MISSING})"
        text = str(category)
        is_plain = text.isprintable() and text == text.strip() and not set(text) & set(",{}'\"()")
        return text if text and is_plain else repr(category)

    def numbers(self, values: Any) -> str:
        return f"[{', '.join(map(self.number, values))}]"

    def labels(self, node: int) -> str:
        """A classifier's heaviest class, for each output."""
        assert self.classes is not None
        best = self.tree.value[node].argmax(axis=1)
        return ", ".join(printable(names[i]) for names, i in zip(self.classes, best, strict=True))

    def class_weights(self, node: int) -> list[Any]:
        """By output."""
        weights = self.tree.value[node] * self.tree.weighted_n_node_samples[node]
        return [row[:count] for row, count in zip(weights, self.tree.n_classes, strict=True)]

    def _among(
        self, column: int, categories: frozenset[Category | None], one: str, many: str
    ) -> str:
        ordered = sorted(categories, key=self._model._schema[column].number_of.__getitem__)
        words = [self.category(category) for category in ordered]
        return f"{one} {words[0]}" if len(words) == 1 else f"{many} {{{', '.join(words)}}}"

    def _value(self, column: int, threshold: float) -> str:
        encoding = self._model._schema[column]
        if not np.isfinite(threshold):
            return ""
        if encoding.kind == "ordered":
            return self.category(encoding.categories[int(threshold)])
        if encoding.kind == "numbers" and encoding.origin:
            return str(encoding.origin + int(np.floor(threshold)))
        if encoding.kind == "numbers":
            return _shortest(threshold) if self.decimals is None else self.number(threshold)
        seconds = np.floor(threshold)
        whole = encoding.origin + int(seconds)
        fraction = f"{min(threshold - seconds, 1 - 1e-9):.9f}".rstrip("0")[1:].rstrip(".")
        if encoding.kind == "durations":
            return f"{datetime.timedelta(seconds=whole)}{fraction}"
        return f"{np.datetime64(whole, 's')}{fraction}{'Z' if encoding.kind == 'instants' else ''}"


def _shortest(threshold: float) -> str:
    """The fewest digits that name the threshold, as a float32 if it is one."""
    with np.errstate(over="ignore"):
        single = np.float32(threshold)
    return str(single if float(single) == threshold else threshold).removesuffix(".0")
