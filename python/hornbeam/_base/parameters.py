"""A class's parameters, looked up once. scikit-learn does it on every fit and every clone."""

import inspect
from functools import cache
from typing import Any

from hornbeam._base.sklearn_private import StrOptions, make_constraint

CATEGORICAL_CONSTRAINTS = {"categorical_features": ["array-like", StrOptions({"from_dtype"}), None]}


@cache
def defaults_of(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {item.name: item.default for item in parameters if item.default is not item.empty}


@cache
def _checks_of(cls: Any) -> list[tuple[str, Any, list[Any]]]:
    """For each parameter that has constraints: a value known to meet them, and their tests."""
    checks = []
    for name, parameter in inspect.signature(cls).parameters.items():
        default = parameter.default
        if isinstance(constraints := cls._parameter_constraints.get(name), list):
            tests = [make_constraint(rule).is_satisfied_by for rule in constraints]
            checks.append((name, default if any(test(default) for test in tests) else tests, tests))
    return checks


def are_valid(estimator: Any) -> bool:
    cls: type = type(estimator)
    return all(
        (value := getattr(estimator, name)) is valid or any(test(value) for test in tests)
        for name, valid, tests in _checks_of(cls)
    )
