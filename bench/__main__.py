"""Run benchmark cases beside the peers, and write the results as Markdown."""

import argparse
import sys

from bench.cases import CASES
from bench.measure import fresh_processes, measure
from bench.report import duration, measure_peak, report
from bench.summary import CASES_PAGE
from hornbeam._base.threads import usable_cores


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", help="groups or group/case names (default: all)")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--save", action="store_true", help=f"update {CASES_PAGE}")
    parser.add_argument("--list", action="store_true", help="name the cases and stop")
    options = parser.parse_args()
    if options.list:
        print(*CASES, sep="\n")
        return
    names = set(options.names)
    if unknown := names - {*CASES, *(key.split("/")[0] for key in CASES)}:
        parser.error(f"no such case or group: {', '.join(unknown)}. See --list.")
    keys = [key for key in CASES if not names or names & {key, key.split("/")[0]}]

    if any(key.startswith("mlp/") for key in keys):
        measure_peak(options.threads)
    results = {}
    with fresh_processes() as pool:
        for key in keys:
            results[key] = pool.submit(measure, key, options.threads).result()
            times = (
                f"{r.name} {' / '.join(map(duration, r.seconds.values()))}" for r in results[key]
            )
            print(f"{key}: {'; '.join(times)}", file=sys.stderr)
            if options.save:
                old_page = CASES_PAGE.read_text("utf-8")
                CASES_PAGE.write_text(report(results, options.threads, old_page), "utf-8")
    if not options.save:
        print(report(results, options.threads))


if __name__ == "__main__":
    main()
