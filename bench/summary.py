"""Rewrites the tables of docs/performance.md from the saved results: `python -m bench.summary`."""

import re
from pathlib import Path
from statistics import geometric_mean

CASES_PAGE = Path(__file__).parent / "results" / "cases.md"
SWEEP_PAGE = CASES_PAGE.with_name("sweep.md")
DOCS = Path(__file__).parent.parent / "docs"


def table(header, rows, text_columns=2):
    """The first columns are text, and the rest are numbers."""
    rule = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    return "\n".join("| " + " | ".join(line) + " |" for line in [header, rule, *rows])


def sections(page):
    """A page's text under each second-level heading."""
    return dict(part.split("\n", 1) for part in page.split("\n## ")[1:])


def ratios_by_job(section):
    """For each job, its cases' names, fastest peers and ratios."""
    found = {}
    row = r"^\| (.+?) \| (.+?) \| .+? \| (.+?) \| \*\*([\d.]+)x"
    for case, job, peer, ratio in re.findall(row, section, re.MULTILINE):
        found.setdefault(job, []).append((case, peer.rsplit(" ", 2)[0], float(ratio)))
    return found


def case_tables():
    jobs, losses = [], []
    for title, section in sections(CASES_PAGE.read_text("utf-8")).items():
        for job, cases in ratios_by_job(section).items():
            ratios = [ratio for *_, ratio in cases]
            # The section's mean is exact, whereas its ratios are rounded.
            mean = re.search(rf"Geometric mean:(?:.*,)? {job} ([\d.]+)x", section)
            mean = mean[1] if mean else f"{geometric_mean(ratios):.1f}"
            span = f"{min(ratios)} to {max(ratios)}" if len(ratios) > 1 else ""
            jobs.append([title, job, str(len(ratios)), f"**{mean}x**", span])
            losses += [
                [f"{title}: {case}", job, peer, f"{ratio}x"]
                for case, peer, ratio in cases
                if ratio < 1
            ]
    return {
        "jobs": table(["Group", "Job", "Cases", "Mean", "Range"], jobs),
        "losses": table(["Case", "Job", "Fastest peer", "Ratio"], losses, 3),
    }


def sweep_table():
    page = SWEEP_PAGE.read_text("utf-8")
    families = {}
    for line in sections(page)["Geometric means of the ratios"].strip().splitlines()[2:]:
        family, job, _, mean, *_, worst = line.strip("| ").split(" | ")
        families.setdefault(family, {})[job] = f"**{mean}x** ({worst})"
    rows = [[family, *jobs.values()] for family, jobs in families.items()]
    return table(["Family", "Fit", "Predict", "One row"], rows, 1)


def auto_table():
    return sections(CASES_PAGE.read_text("utf-8"))["Automatic models"].strip().split("\n\n")[1]


def rewrite_tables(path, tables):
    """Each table of the page follows a comment that names it."""
    page = path.read_text("utf-8")
    for name, text in tables.items():
        before, marker, after = re.split(rf"(<!-- {name}: written by .+ -->\n)", page)
        page = before + marker + text + after[after.index("\n\n") :]
    path.write_text(page, "utf-8")


def main():
    tables = case_tables() | {"sweep": sweep_table(), "auto": auto_table()}
    rewrite_tables(DOCS / "performance.md", tables)


if __name__ == "__main__":
    main()
