"""The `hornbeam` command."""

import argparse
import codecs
import gc
import io
import os
import sys
import textwrap
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import hornbeam
from hornbeam._cli import commands
from hornbeam._cli.run import add_run_command, run_script

FILE = "a CSV, TSV, Excel or Parquet file with a row of column names, or - for standard input"
EXTRA_PACKAGES = ("pandas", "pyarrow", "python_calamine")
EXPLAINED = (ValueError, TypeError, OSError, ImportError, MemoryError, NotImplementedError)


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # the process is ours, so spare it from scanning what was imported
        gc.freeze()
    options = _parser().parse_args(arguments)
    options.spares_pandas = arguments is None  # another program may need pyarrow to know pandas
    if options.run is run_script:  # whose output, warnings and errors are the script's
        run_script(options)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(record=True) as caught:
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except EXPLAINED as error:
        if isinstance(error, ModuleNotFoundError) and error.name in EXTRA_PACKAGES:
            sys.exit('hornbeam: Reading files needs more packages: pip install "hornbeam[cli]"')
        sys.exit(f"hornbeam: {_one_line(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
    for message in dict.fromkeys(_one_line(warning.message) for warning in caught):
        print(textwrap.fill(f"hornbeam: warning: {message}", 80), file=sys.stderr)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name} is not a known text encoding") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _one_line(message: Any) -> str:
    return " ".join(str(message).split()) or type(message).__name__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="hornbeam", description="Compare, fit and apply the classic learners.")
    parser.add_argument("--version", action="version", version=hornbeam.__version__)
    choices = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(run: Any) -> Any:
        command = choices.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        return command

    compare, fit, predict = map(add, (commands.compare, commands.fit, commands.predict))
    add_run_command(choices)
    option = partial(_add_option, compare)
    option("file", "FILE", f"{FILE} (default: bundled digits)", nargs="?")
    _add_training_options(compare)
    option("--folds", None, "how many (default: 5)", type=int, default=5)
    option("--metric", None, "what to rank by, such as accuracy (default: roc_auc or r2)")
    option("--pos-label", "CLASS", "the positive one of two classes")
    too_slow = "leave out a learner that would take longer (default: 120)"
    option("--time-limit", "SECONDS", too_slow, type=float, default=120)

    option = partial(_add_option, fit)
    option("file", "FILE", FILE)
    option("--model", "NAME", "a class, such as C45Classifier (default: an automatic ensemble)")
    option("--set", "KEY=VALUE", "a parameter of the model", repeats=True)
    option("-o --output", "MODEL", "the file to write", required=True)
    _add_training_options(fit)
    option = partial(_add_option, fit.add_argument_group("for the automatic ensemble"))
    option("--time-limit", "SECONDS", "about how long to train (default: no limit)", type=float)
    option("--metric", None, "what to optimise, such as accuracy (default: log_loss or rmse)")
    option("--folds", None, "how many judge the members (default: up to 5)", type=int)

    option = partial(_add_option, predict)
    option("model", "MODEL", "a file from `hornbeam fit` or hornbeam.save")
    option("file", "FILE", FILE)
    option("-o --output", "OUT", "the file to write (default: print)")
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    kept = "a column to copy to the output, such as an identifier"
    option("--keep", "COLUMN", kept, repeats=True)

    for command in (compare, fit, predict):
        option = partial(_add_option, command)
        option("--encoding", None, "of the text (default: utf-8)", type=_encoding, default="utf-8")
        option("--sheet", "NAME", "of a workbook (default: the first)")
        option("--decimal", "MARK", "'.' or ',', where 1,234 could be either", choices=".,")
        command.add_argument("--json", action="store_true", help="give the result as JSON")
    return parser


def _add_training_options(command: Any) -> None:
    option, tasks = partial(_add_option, command), ["classification", "regression"]
    option("--target", "COLUMN", "what to predict")
    option("--drop", "COLUMN", "a column to leave out", repeats=True)
    option("--nominal", "COLUMN", "a column to read as categories", repeats=True)
    option("--numeric", "COLUMN", "a column to read as numbers despite leading zeros", repeats=True)
    option("--task", None, "(default: by the model, or else by the target)", choices=tasks)
    order = command.add_mutually_exclusive_group()
    _add_option(order, "--time", "COLUMN", "not a feature: folds test on later rows")
    _add_option(order, "--group", "COLUMN", "not a feature: folds test on other groups")
    option("--seed", None, "for folds and models (default: 0)", type=int, default=0)


def _add_option(
    command: Any, names: str, metavar: str | None, text: str, repeats: bool = False, **more: Any
) -> None:
    if repeats:
        text, more = f"{text}; may be repeated", {"action": "append", "default": []}
    command.add_argument(*names.split(), metavar=metavar, help=text, **more)
