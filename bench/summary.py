"""Rewrites the tables of docs/performance.md from the saved results: `python -m bench.summary`."""

import re
from pathlib import Path
from statistics import geometric_mean

CASES_PAGE = Path(__file__).parent / "results" / "cases.md"
SWEEP_PAGE = CASES_PAGE.with_name("sweep.md")
DOCS = Path(__file__).parent.parent / "docs"
PROCESSORS = {"family 26,": "Zen 5", "family 25, model 1)": "Zen 3"}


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


def machine_of(text):
    processor, instructions = re.search(r"Measured on (.+), (\w+), \d+ threads", text).groups()
    name = next((name for key, name in PROCESSORS.items() if key in processor), processor)
    return f"{name}, {instructions}"


def case_tables():
    jobs, losses = [], []
    for title, section in sections(CASES_PAGE.read_text("utf-8")).items():
        for job, cases in ratios_by_job(section).items():
            ratios = [ratio for *_, ratio in cases]
            # The section's mean is exact, whereas its ratios are rounded.
            mean = re.search(rf"Geometric mean:(?:.*,)? {job} ([\d.]+)x", section)
            mean = mean[1] if mean else f"{geometric_mean(ratios):.1f}"
            span = f"{min(ratios)} to {max(ratios)}" if len(ratios) > 1 else ""
            machine = machine_of(section)
            jobs.append([title, job, machine, str(len(ratios)), f"**{mean}x**", span])
            losses += [
                [f"{title}: {case}", job, peer, machine, f"{ratio}x"]
                for case, peer, ratio in cases
                if ratio < 1
            ]
    return {
        "jobs": table(["Group", "Job", "Machine", "Cases", "Mean", "Range"], jobs, 3),
        "losses": table(["Case", "Job", "Fastest peer", "Machine", "Ratio"], losses, 4),
    }


def sweep_table():
    page = SWEEP_PAGE.read_text("utf-8")
    families = {}
    for line in sections(page)["Geometric means of the ratios"].strip().splitlines()[2:]:
        family, job, _, mean, *_, worst = line.strip("| ").split(" | ")
        families.setdefault(family, {})[job] = f"**{mean}x** ({worst})"
    rows = [[family, machine_of(page), *jobs.values()] for family, jobs in families.items()]
    return table(["Family", "Machine", "Fit", "Predict", "One row"], rows)


def auto_table():
    return sections(CASES_PAGE.read_text("utf-8"))["Automatic models"].strip().split("\n\n")[1]


def main():
    path = DOCS / "performance.md"
    page = path.read_text("utf-8")
    for name, text in (case_tables() | {"sweep": sweep_table(), "auto": auto_table()}).items():
        marker = f"<!-- {name}: written by bench.summary -->\n"
        before, after = page.split(marker)
        page = before + marker + text + after[after.index("\n\n") :]
    path.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
