"""Redraws the README's pictures: `python -m bench.pictures`, after the saved results change."""

from matplotlib import pyplot

from bench.headline import JOBS, ratios_on_real_tables
from bench.summary import DOCS
from hornbeam.plot import plot_decision_boundaries


def draw_speed():
    families = ratios_on_real_tables()
    ax = pyplot.subplots(figsize=(7.5, 4.6), layout="constrained")[1]
    for job, shift, colour in zip(JOBS, (-0.15, 0.15), ("tab:green", "tab:blue"), strict=True):
        dots = [(r, i + shift) for i, jobs in enumerate(families.values()) for r in jobs[job]]
        ax.plot(*zip(*dots, strict=True), "o", color=colour, ms=5, alpha=0.6, label=job)
    ax.axvline(1, color="0.3", lw=1)
    ax.set(xscale="log", xlabel="Times as fast as the fastest peer; a dot for each case")
    ticks = [0.5, 1, 2, 5, 10, 20, 50, 100]
    ax.set_xticks(ticks, map(str, ticks))
    ax.set_yticks(range(len(families)), families)
    ax.invert_yaxis()
    ax.grid(axis="x", color="0.9")
    ax.legend(loc="lower right")
    return ax.figure


if __name__ == "__main__":
    draw_speed().savefig(DOCS / "images" / "speed.png", dpi=100)
    plot_decision_boundaries()[0, 0].figure.savefig(DOCS / "images" / "boundaries.png", dpi=80)
