"""`hornbeam run`: a Python script, with hornbeam's classes in the place of scikit-learn's."""

import argparse
import os
import runpy
import sys
import textwrap
from typing import Any

from hornbeam._drop_in.patching import patch_sklearn, replaced_names, requested_names

SUMMARY = "Run a Python script with hornbeam's classes in the place of scikit-learn's."


def add_run_command(choices: Any) -> None:
    command = choices.add_parser("run", help=SUMMARY, description=SUMMARY)
    command.set_defaults(run=run_script)
    command.add_argument(
        "-v", "--verbose", action="store_true", help="list the classes replaced, and those used"
    )
    # One argument, as argparse would drop a `--` that follows a script of its own.
    command.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="SCRIPT ...", help="and its arguments"
    )


def run_script(options: argparse.Namespace) -> None:
    if not options.command:
        sys.exit("hornbeam: Name a script: hornbeam run [-v] SCRIPT [ARGUMENT ...]")
    script = options.command[0]
    if not os.path.isfile(script):
        sys.exit(f"hornbeam: There is no script at {script}.")
    sys.argv = options.command
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    patch_sklearn()
    if options.verbose:
        _list("replaced", replaced_names())
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception as error:
        # As Python reports it, starting at the script.
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename != script:
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(1)
    finally:
        if options.verbose:
            _list("used", requested_names())


def _list(verb: str, names: list[str]) -> None:
    classes = ", ".join(name.rpartition(".")[2] for name in names) or "none"
    print(
        textwrap.fill(f"hornbeam: {verb}: {classes}", 80, subsequent_indent="  "), file=sys.stderr
    )
