"""Time every estimator on every shape beside its peers, and write the results as Markdown."""

import argparse
import re

from bench.measure import fresh_processes
from bench.summary import SWEEP_PAGE
from bench.sweep.cell import measure_shape, read_results
from bench.sweep.learners import LEARNERS
from bench.sweep.page import page
from bench.sweep.shapes import SHAPES
from hornbeam._base.threads import usable_cores


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for learner/shape")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--save", action="store_true", help=f"write {SWEEP_PAGE}")
    parser.add_argument(
        "--keep-peers", action="store_true", help="while tuning: reuse the peers' last times"
    )
    options = parser.parse_args()
    with fresh_processes() as pool:
        for shape in SHAPES:
            names = [
                name
                for name, learner in LEARNERS.items()
                if re.search(options.pattern, f"{name}/{shape}") and learner.suits(shape)
            ]
            if names:
                pool.submit(
                    measure_shape, shape, names, options.threads, options.keep_peers
                ).result()
    if not (results := read_results()):
        parser.error("the pattern matches no cell")
    if options.save:
        SWEEP_PAGE.write_text(page(results, options.threads), "utf-8")
    else:
        print(page(results, options.threads))


if __name__ == "__main__":
    main()
