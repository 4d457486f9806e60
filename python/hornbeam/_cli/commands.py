"""What each command does. The reader is imported late, because it needs the `cli` extra."""

import ast
import os
import sys
import textwrap
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

import hornbeam
from hornbeam._auto.estimators import AutoModel
from hornbeam._cli.output import as_json, write
from hornbeam._data.schema import NO_SCHEMA, Encoding
from hornbeam._evaluation.display import TERMINAL_WIDTH
from hornbeam._evaluation.encoder import with_encoding
from hornbeam._evaluation.trial import Fold

TASKS = {"classifier": "classification", "regressor": "regression"}
# The options of `fit` that are parameters of an automatic model.
AUTOMATIC_OPTIONS = {"time_limit": "time_limit", "metric": "scoring", "folds": "cv"}
TIME_FOLDS = 5


def compare(options: Namespace) -> None:
    """Cross-validate a learner of each family on a table, and rank them."""
    settings = {"cv": options.folds, "scoring": options.metric, "time_limit": options.time_limit}
    if options.file is None:
        if options.target:
            raise ValueError("--target needs a FILE.")
        from sklearn.datasets import load_digits  # slow to import

        X, y = load_digits(return_X_y=True)
        account: Any = "scikit-learn's digits: 1,797 rows, 64 columns, 10 classes"
        task, plain = "classification", {}
    else:
        _require_target(options)
        from hornbeam._cli.datasets import read_training

        training = read_training(options, options.task)
        X, y, account = training.X, training.y, training.account
        task, plain = "classification" if training.classifies else "regression", account.to_plain()
        if options.time:
            settings["cv"] = _fold_by_time(training.order, options.folds)
        elif options.group:
            settings["groups"] = training.order
    if options.pos_label is not None:
        if task != "classification":
            raise ValueError("--pos-label is for classification.")
        settings["pos_label"] = _find_label(options.pos_label, y)
    if not options.json:
        print(account, end="\n\n", flush=True)
    result = hornbeam.compare(
        X, y, task=task, random_state=options.seed, verbose=sys.stderr.isatty(), **settings
    )
    if not result.reports.keys() - {result.baseline}:
        raise ValueError(f"No learner finished. {next(iter(result.failures.values()))}")
    ranking = [
        {
            "learner": name,
            "verdict": result.verdict(name),
            "p_value": result.p_values[name],
            "mean": report.mean,
            "std": report.std,
        }
        for name, report in result.reports.items()
    ]
    plain |= {
        "task": task,
        "metric": result.metric,
        "ranking": ranking,
        "baseline": result.baseline,
        "beats_baseline": result.beats_baseline,
        "notes": result.notes,
        "failures": result.failures,
    }
    print(as_json(plain) if options.json else result)


def fit(options: Namespace) -> None:
    """Fit an automatic ensemble, or the learner that you name, on a table, and save it."""
    if options.output == "-":
        raise ValueError("A model is saved to a file. Name one with -o.")
    _check_output(options.output, options.file)
    # Before the file is read, so that a wrong name or setting is reported at once.
    learner = _build_learner(options.model or "AutoClassifier", options)
    task = TASKS.get(get_tags(learner).estimator_type) if options.model else options.task
    if options.task not in (None, task):
        raise ValueError(f"{options.model} does not do {options.task}.")
    if task or not options.model:
        _require_target(options)
    from hornbeam._cli.datasets import read_training

    training = read_training(options, task)
    if not (options.model or training.classifies):
        learner = _build_learner("AutoRegressor", options)
    if not options.json:
        print(training.account, end="\n\n", flush=True)
    if is_automatic := isinstance(learner, AutoModel):
        model = _fit_automatic(learner, training, options)
    else:
        model = with_encoding(learner).fit(training.X, training.y)
    if hasattr(learner, "verbose") and not any(pair.startswith("verbose=") for pair in options.set):
        learner.verbose = 0
    model.source_ = {"target": None if training.y is None else options.target} | training.formats
    hornbeam.save(model, options.output)
    name = type(learner).__name__
    plain = training.account.to_plain() | {"model": name, "output": options.output}
    if is_automatic:
        board = model.leaderboard_
        plain |= {"leaderboard": dict(board), "metric": board.metric, "score": model.cv_score_}
        if not options.json:
            print(board, _describe_score(board.metric, model.cv_score_, options), sep="\n\n")
    print(as_json(plain) if options.json else f"Saved {name} to {options.output}")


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
    from hornbeam._cli.csv_output import as_csv
    from hornbeam._cli.datasets import read_queries

    source, known = getattr(model, "source_", {}), _encodings(model)
    encodings = {name: known.get(name) for name in model.feature_names_in_.tolist()}
    # A model from elsewhere may need it, as does one that does not say how it reads a column.
    options.spares_pandas &= bool(source) and None not in encodings.values()
    X, kept, account = read_queries(options, encodings, source)
    if None in encodings.values():
        X = X.to_pandas()
    name, predicted = source.get("target") or "prediction", model.predict(X)
    name = f"predicted {name}" if name in kept else name
    columns = {name: predicted}
    if predicted.ndim > 1:
        columns = {f"{name} {j}": output for j, output in enumerate(predicted.T, 1)}
    if options.probabilities:
        by_class = zip(model.classes_, model.predict_proba(X).T, strict=True)
        columns |= {f"P({label})": probabilities for label, probabilities in by_class}
    del X
    if both := kept.keys() & columns.keys():
        raise ValueError(f"--keep {min(both)} has the name of a column of the output.")
    if options.json:
        lists = {name: column.tolist() for name, column in (kept | columns).items()}
        text = as_json(account.to_plain() | {"predictions": lists})
        write(f"{text}\n".encode(), options.output)
    else:
        print(account, file=sys.stderr)
        write(as_csv(kept | columns), options.output)


def _fit_automatic(learner: Any, training: Any, options: Namespace) -> Any:
    if not options.time:
        return learner.fit(training.X, training.y, groups=training.order)
    given = learner.cv
    learner.cv = _fold_by_time(training.order, given if isinstance(given, int) else TIME_FOLDS)
    # The folds list every row, and so are not saved.
    return learner.fit(training.X, training.y).set_params(cv=given)


def _describe_score(metric: str, score: float, options: Namespace) -> str:
    rows = "later rows" if options.time else "other groups" if options.group else "new rows"
    text = (
        f"Expected {metric} on {rows}: {score:.4g}. It was measured on rows that neither the "
        "members nor their weights were fitted on."
    )
    return textwrap.fill(text, TERMINAL_WIDTH)


def _find_label(text: str, y: NDArray[Any]) -> Any:
    """The class that is written as `text`."""
    labels = {str(label): label for label in np.unique(y).tolist()}
    if text not in labels:
        listed = ", ".join(map(repr, list(labels)[:12]))
        raise ValueError(f"--pos-label {text} is not a class. The target has {listed}.")
    return labels[text]


def _require_target(options: Namespace) -> None:
    if options.target is None:
        raise ValueError("Name the column to predict with --target.")


def _check_output(path: str, *inputs: str) -> None:
    """Before the work, and not after it."""
    if not Path(path).parent.is_dir():
        raise ValueError(f"The folder of {path} does not exist.")
    files = filter(os.path.isfile, inputs)
    if os.path.isfile(path) and any(os.path.samefile(path, file) for file in files):
        raise ValueError(f"{path} is also an input, and would be overwritten.")


def _fold_by_time(ranks: NDArray[Any], count: int) -> list[Fold]:
    """Rows of one time are never on both sides."""
    if ranks.max() < count:
        raise ValueError(f"{count} folds need {count + 1} different times. Pass fewer --folds.")
    return [
        (np.flatnonzero(ranks < test[0]), np.flatnonzero(np.isin(ranks, test)))
        for _, test in TimeSeriesSplit(count).split(np.arange(ranks.max() + 1))
    ]


def _build_learner(model: str, options: Namespace) -> Any:
    public = {name: getattr(hornbeam, name) for name in hornbeam.__all__}
    classes = {
        name: cls
        for name, cls in public.items()
        if isinstance(cls, type)
        and hasattr(cls, "predict")
        and get_tags(cls()).input_tags.two_d_array
    }

    def read_value(text: str) -> Any:
        if text in classes:
            return classes[text]()
        try:
            return ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
        except (ValueError, SyntaxError):
            return text

    if model not in classes:
        raise ValueError(
            f"There is no model {model!r} for a table with a target. "
            f"Choose from {', '.join(classes)}."
        )
    if stray := [pair for pair in options.set if "=" not in pair]:
        raise ValueError(f"--set takes KEY=VALUE, not {stray[0]!r}.")
    learner = classes[model]()
    usual = {"random_state": options.seed, "verbose": int(sys.stderr.isatty())}
    given = {key: read_value(text) for key, text in (pair.split("=", 1) for pair in options.set)}
    for option, parameter in AUTOMATIC_OPTIONS.items():
        if (value := getattr(options, option)) is not None:
            if not isinstance(learner, AutoModel):
                flag = option.replace("_", "-")
                raise ValueError(f"--{flag} is for the automatic ensemble. Leave out --model.")
            given[parameter] = value
    members = {key.split("__")[0] for key in given if "__" in key}
    if unset := [key for key in members if given.get(key, getattr(learner, key, 0)) is None]:
        raise ValueError(f"Name the member too, as in --set {unset[0]}=DecisionTreeClassifier.")
    return learner.set_params(
        **{key: usual[key] for key in usual.keys() & learner.get_params()} | given
    )


def _encodings(model: Any) -> dict[str, Encoding]:
    """By name, how the model or the models inside it read the columns, as far as that is known."""
    members = [] if hasattr(model, "_schema") else _members(model)
    found: dict[str, Encoding] = {}
    for member in members:
        for name, encoding in _encodings(member).items():  # each may have seen other categories
            known = dict.fromkeys(found.get(name, encoding).categories + encoding.categories)
            if name not in found or encoding.kind != "empty":
                found[name] = replace(encoding, categories=tuple(known))
    if members or not type(model).__module__.startswith("hornbeam"):
        return found
    schema = getattr(model, "_schema", NO_SCHEMA)
    return {name: schema[j] for j, name in enumerate(getattr(model, "feature_names_in_", ()))}


def _members(model: Any) -> list[Any]:
    """The fitted models to which it passes X."""
    if isinstance(model, Pipeline):
        return [model[0]]
    for name in ("calibrated_classifiers_", "estimators_"):
        if hasattr(model, name):
            return list(getattr(model, name))
    names = "best_estimator_", "regressor_", "estimator_", "estimator"
    return [getattr(model, name) for name in names if hasattr(model, name)][:1]
