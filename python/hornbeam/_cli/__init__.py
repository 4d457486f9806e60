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
    compare.add_argument(
        "file", nargs="?", metavar="FILE", help=f"{FILE} (default: bundled digits)"
    )
    fit.add_argument("file", metavar="FILE", help=FILE)
    fit.add_argument(
        "--model", required=True, metavar="NAME", help="a class, such as C45Classifier"
    )
    fit.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a parameter of the model; may be repeated",
    )
    fit.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    predict.add_argument(
        "model", metavar="MODEL", help="a file from `hornbeam fit` or hornbeam.save"
    )
    predict.add_argument("file", metavar="FILE", help=FILE)
    predict.add_argument("-o", "--output", metavar="OUT", help="the file to write (default: print)")
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    predict.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COLUMN",
        help="a column to copy to the output, such as an identifier; may be repeated",
    )
    for command in (compare, fit):
        _add_training_options(command)
    compare.add_argument("--folds", type=int, default=5, help="how many (default: 5)")
    compare.add_argument(
        "--metric", help="what to rank by, such as accuracy (default: roc_auc or r2)"
    )
    compare.add_argument("--pos-label", metavar="CLASS", help="the positive one of two classes")
    compare.add_argument(
        "--time-limit",
        type=float,
        default=120,
        metavar="SECONDS",
        help="leave out a learner that would take longer (default: 120)",
    )
    for command in (compare, fit, predict):
        command.add_argument(
            "--encoding", type=_encoding, default="utf-8", help="of the text (default: utf-8)"
        )
        command.add_argument("--sheet", metavar="NAME", help="of a workbook (default: the first)")
        command.add_argument(
            "--decimal",
            choices=".,",
            metavar="MARK",
            help="'.' or ',', where 1,234 could be either",
        )
        command.add_argument("--json", action="store_true", help="give the result as JSON")
    return parser


def _add_training_options(command: Any) -> None:
    several = {"action": "append", "default": [], "metavar": "COLUMN"}
    command.add_argument("--target", metavar="COLUMN", help="what to predict")
    command.add_argument("--drop", **several, help="a column to leave out; may be repeated")
    command.add_argument(
        "--nominal", **several, help="a column to read as categories; may be repeated"
    )
    command.add_argument(
        "--numeric",
        **several,
        help="a column to read as numbers despite leading zeros; may be repeated",
    )
    command.add_argument(
        "--task",
        choices=["classification", "regression"],
        help="(default: by the model, or else by the target)",
    )
    order = command.add_mutually_exclusive_group()
    order.add_argument("--time", metavar="COLUMN", help="not a feature: folds test on later rows")
    order.add_argument(
        "--group", metavar="COLUMN", help="not a feature: folds test on other groups"
    )
    command.add_argument("--seed", type=int, default=0, help="for folds and models (default: 0)")
