"""The sweep's results as Markdown."""

import math
from pathlib import Path
from statistics import geometric_mean

from bench.report import duration, machine, megabytes, versions
from bench.summary import table
from bench.sweep.cell import JOBS, ratio
from bench.sweep.learners import FAMILIES
from bench.sweep.shapes import SHAPES


def shown(value):
    return "" if value is None else f"{value:.{1 if value < 10 else 0}f}"


def means(by_family, modes):
    rows = []
    for family, cells in by_family.items():
        for job in JOBS:
            ratios = [[*filter(None, (ratio(c, job, mode) for c in cells))] for mode in modes]
            if ratios[0]:
                summary = [*map(geometric_mean, ratios), min(ratios[0])]
                rows.append([family, job, str(len(ratios[0])), *map(shown, summary)])
    return table(["Family", "Job", "Cells", *modes, "Worst, all threads"], rows)


def losses(cells, modes):
    def fastest_peer(name, seconds):
        return f"{name} {duration(seconds)}"

    rows = [
        [
            f"{cell['learner']}, {cell['shape']}",
            job,
            duration(cell["hornbeam"]["seconds"][modes[0]][job]),
            fastest_peer(*cell["peers"]["fastest"][modes[0]][job]),
            *(f"{ratio(cell, job, mode):.2f}" for mode in modes),
        ]
        for cell in cells
        for job in JOBS
        if any((ratio(cell, job, mode) or 1) < 1 for mode in modes)
    ]
    return table(["Cell", "Job", "hornbeam", "Fastest peer", *modes], rows) if rows else "None."


def every_cell(cells, modes):
    def pair(cell, name, show):
        return " / ".join(show(side[name]) for side in (cell["hornbeam"], cell["peers"]) if side)

    rows = [
        [
            cell["learner"],
            cell["shape"],
            duration(cell["hornbeam"]["seconds"][modes[0]]["fit"]),
            *(
                " / ".join(filter(None, (shown(ratio(cell, job, mode)) for mode in modes)))
                for job in JOBS
            ),
            pair(cell, "quality", lambda q: "" if math.isnan(q) else f"{q:.3f}").strip(" /"),
            pair(cell, "peak", megabytes),
        ]
        for cell in cells
    ]
    header = ["Learner", "Shape", "Fit time", *map(str.capitalize, JOBS), "Quality", "Peak MB"]
    return table(header, rows)


def page(results, threads):
    by_family = {
        family: [
            results[key] | {"learner": learner.name, "shape": shape}
            for learner in learners
            for shape in SHAPES
            if (key := f"{learner.name}/{shape}") in results
        ]
        for family, learners in FAMILIES.items()
    }
    cells = [cell for group in by_family.values() for cell in group]
    modes = list(cells[0]["hornbeam"]["seconds"])
    parts = [
        (Path(__file__).parent / "method.md").read_text(encoding="utf-8").strip(),
        f"{machine(threads)}\n{versions()}",
        "## Geometric means of the ratios",
        means(by_family, modes),
        "## Cells that are slower than a peer in some mode",
        losses(cells, modes),
        "## Every cell",
        f"Ratios are for {' / '.join(modes)}. Quality is hornbeam's / the best peer's, and peak "
        "memory is hornbeam's / that of the peer that fits fastest.",
        *(
            f"<details><summary>{family}</summary>\n\n{every_cell(group, modes)}\n\n</details>"
            for family, group in by_family.items()
            if group
        ),
    ]
    return "\n\n".join(parts) + "\n"
