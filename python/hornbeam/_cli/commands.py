"""What each command does."""

import ast
import os
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import load_digits
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

import hornbeam
from hornbeam._cli.output import as_csv, as_json
from hornbeam._evaluation.encoder import with_encoding
from hornbeam._evaluation.trial import Fold
from hornbeam._files.files import replace_file
from hornbeam._schema import NO_SCHEMA, Encoding


def compare(options: Namespace) -> None:
    """Cross-validate a learner of each family on a table, and rank them."""
    settings = {"cv": options.folds, "scoring": options.metric, "time_limit": options.time_limit}
    if options.file is None:
        if options.target:
            raise ValueError("--target needs a FILE.")
        X, y = load_digits(return_X_y=True)
        account: Any = "scikit-learn's digits: 1,797 rows, 64 columns, 10 classes"
        task, plain = "classification", {}
    else:
        _require_target(options)
        training = _tables().read_training(options, options.task)
        X, y, account = training.X, training.y, training.reading
        task, plain = "classification" if training.classifies else "regression", account.to_plain()
        if options.time:
            settings["cv"] = _fold_by_time(training.order, options.folds)
        elif options.group:
            settings["groups"] = training.order
    if not options.json:
        print(account, end="\n\n", flush=True)
    result = hornbeam.compare(
        X, y, task=task, random_state=options.seed, verbose=sys.stderr.isatty(), **settings
    )
    if not result.reports.keys() - {"Majority class", "Mean"}:
        raise ValueError(f"No learner finished. {next(iter(result.failures.values()))}")
    ranking = [
        {
            "learner": name,
            "verdict": result.verdict(name),
            "p_value": result.p_values[name],
            "mean": own.mean,
            "std": own.std,
        }
        for name, own in result.reports.items()
    ]
    plain |= {
        "task": task,
        "metric": result.metric,
        "ranking": ranking,
        "failures": result.failures,
    }
    print(as_json(plain) if options.json else f"{result}\n", end="")


def fit(options: Namespace) -> None:
    """Fit one learner on all of a table, and save it."""
    _check_output(options.output, options.file)
    learner = _build_learner(options)
    task = (
        "classification"
        if is_classifier(learner)
        else "regression"
        if is_regressor(learner)
        else None
    )
    if options.task not in (None, task):
        raise ValueError(f"{options.model} does not do {options.task}.")
    if task:
        _require_target(options)
    training = _tables().read_training(options, task)
    if not options.json:
        print(training.reading, end="\n\n", flush=True)
    model = with_encoding(learner).fit(training.X, training.y)
    if hasattr(learner, "verbose") and not any(own.startswith("verbose=") for own in options.set):
        learner.verbose = 0
    model.source_ = {
        "target": options.target if task else None,
        "decimal": training.reading.decimal,
    }
    hornbeam.save(model, options.output)
    plain = training.reading.to_plain() | {"model": options.model, "output": options.output}
    print(
        as_json(plain) if options.json else f"Saved {options.model} to {options.output}\n", end=""
    )


def predict(options: Namespace) -> None:
    """Apply a saved model to a table, and write a CSV row for each of its rows."""
    if options.output:
        _check_output(options.output, options.file, options.model)
    model = hornbeam.load(options.model)
    if not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"{options.model} was not fitted on named columns, so none can be matched."
        )
    if options.probabilities and not hasattr(model, "predict_proba"):
        raise ValueError(f"{options.model} gives no probabilities.")
    source, encodings = getattr(model, "source_", {}), _encodings(model)
    X, reading = _tables().read_queries(options, encodings, source.get("decimal"))
    if None in encodings.values():
        X = X.to_pandas()
    name, predicted = source.get("target") or "prediction", model.predict(X)
    columns = (
        {name: predicted.tolist()}
        if predicted.ndim == 1
        else {f"{name} {j}": own.tolist() for j, own in enumerate(predicted.T, 1)}
    )
    if options.probabilities:
        shares = zip(model.classes_, model.predict_proba(X).T, strict=True)
        columns |= {f"P({label})": own.tolist() for label, own in shares}
    text = (
        as_json(reading.to_plain() | {"predictions": columns}) if options.json else as_csv(columns)
    )
    if not options.json:
        print(reading, file=sys.stderr)
    if options.output:
        replace_file(options.output, text.encode())
    else:
        sys.stdout.write(text)


def _tables() -> ModuleType:
    if not find_spec("pyarrow"):
        raise ImportError('Reading files needs more packages: pip install "hornbeam[cli]"')
    from hornbeam._cli import tables

    return tables


def _require_target(options: Namespace) -> None:
    if options.target is None:
        raise ValueError("Name the column to predict with --target.")


def _check_output(path: str, *inputs: str) -> None:
    """Before the work, and not after it."""
    if not Path(path).parent.is_dir():
        raise ValueError(f"The folder of {path} does not exist.")
    if os.path.exists(path) and any(os.path.samefile(path, own) for own in inputs):
        raise ValueError(f"{path} is also an input, and would be overwritten.")


def _fold_by_time(ranks: NDArray[Any], count: int) -> list[Fold]:
    """Rows of one time are never on both sides."""
    if ranks.max() < count:
        raise ValueError(f"{count} folds need {count + 1} different times. Pass fewer --folds.")
    return [
        (np.flatnonzero(ranks < test[0]), np.flatnonzero(np.isin(ranks, test)))
        for _, test in TimeSeriesSplit(count).split(np.arange(ranks.max() + 1))
    ]


def _build_learner(options: Namespace) -> Any:
    classes = {
        name: own for name in hornbeam.__all__ if isinstance(own := getattr(hornbeam, name), type)
    }

    classes = {
        name: own
        for name, own in classes.items()
        if hasattr(own, "predict") and get_tags(own()).input_tags.two_d_array
    }

    def read_value(text: str) -> Any:
        if text in classes:
            return classes[text]()
        try:
            return ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
        except (ValueError, SyntaxError):
            return text

    if options.model not in classes:
        raise ValueError(
            f"There is no model {options.model!r} for a table with a target. "
            f"Choose from {', '.join(classes)}."
        )
    if stray := [own for own in options.set if "=" not in own]:
        raise ValueError(f"--set takes KEY=VALUE, not {stray[0]!r}.")
    learner = classes[options.model]()
    usual = {"random_state": options.seed, "verbose": int(sys.stderr.isatty())}
    given = {key: read_value(text) for key, text in (own.split("=", 1) for own in options.set)}
    members = {key.split("__")[0] for key in given if "__" in key}
    if unset := [own for own in members if given.get(own, getattr(learner, own, 0)) is None]:
        raise ValueError(f"Name the member too, as in --set {unset[0]}=DecisionTreeClassifier.")
    return learner.set_params(
        **{key: usual[key] for key in usual.keys() & learner.get_params()} | given
    )


def _encodings(model: Any) -> dict[str, Encoding | None]:
    """How the model, or the first step inside it, reads each column. None where that is unknown."""
    names = model.feature_names_in_.tolist()
    while not type(model).__module__.startswith("hornbeam"):
        if isinstance(model, Pipeline):
            model = model[0]
        elif hasattr(model, "calibrated_classifiers_"):
            model = model.calibrated_classifiers_[0].estimator
        elif (model := getattr(model, "estimator_", getattr(model, "estimator", None))) is None:
            return dict.fromkeys(names)
    schema = vars(model).get("_schema", NO_SCHEMA)
    return {name: schema[j] for j, name in enumerate(names)}
