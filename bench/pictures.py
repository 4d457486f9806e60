"""Redraws the README's pictures: `python -m bench.pictures`, after the saved results change."""

from matplotlib import pyplot

from bench.summary import CASES_PAGE, DOCS, ratios_by_job, sections
from hornbeam.plot import plot_decision_boundaries

# A bar for each: the section of the results, the job, and the name in the chart.
BARS = [
    ("AdaBoost with stumps", "fit", "AdaBoost, fit"),
    ("One full tree", "fit", "One tree, fit"),
    ("Isolation forest", "fit and score", "Isolation forest, fit and score"),
    ("C4.5", "fit", "C4.5, fit"),
    ("Multilayer perceptrons", "fit", "MLP, fit"),
    ("Convolutional, recurrent", "fit", "Convolutional, LSTM and RBM, fit"),
    ("Streams", "fit", "Streams, test then train"),
    ("SVC with", "fit", "SVC, fit"),
    ("Histogram gradient boosting", "fit", "Gradient boosting, fit"),
    ("Histogram gradient boosting", "predict", "Gradient boosting, predict"),
    ("Classification forests", "fit", "Random forest, fit"),
    ("Classification forests", "predict", "Random forest, predict"),
    ("Forests on raw frames", "fit", "Random forest on a raw frame, fit"),
    ("Extra trees", "fit", "Extra trees, fit"),
    ("Linear models", "fit", "Linear models, fit"),
    ("Naive Bayes", "fit", "Naive Bayes, fit"),
    ("Nearest neighbours", "predict", "Nearest neighbours, predict"),
]


def draw_speed():
    results = sections(CASES_PAGE.read_text("utf-8"))
    ax = pyplot.subplots(figsize=(7.5, 4.6), layout="constrained")[1]
    for place, (title, job, _) in enumerate(BARS):
        section = next(text for heading, text in results.items() if heading.startswith(title))
        ratios = [ratio for *_, ratio in ratios_by_job(section)[job]]
        ax.plot([min(ratios), max(ratios)], [place] * 2, color="tab:green", alpha=0.3, lw=5)
        ax.plot(ratios, [place] * len(ratios), "o", color="tab:green", ms=5)
    ax.axvline(1, color="0.3", lw=1)
    ax.set(xscale="log", xlabel="Times as fast as the fastest peer; a dot for each case")
    ticks = [0.5, 1, 2, 5, 10, 20, 50, 100]
    ax.set_xticks(ticks, map(str, ticks))
    ax.set_yticks(range(len(BARS)), [name for *_, name in BARS])
    ax.invert_yaxis()
    ax.grid(axis="x", color="0.9")
    return ax.figure


if __name__ == "__main__":
    draw_speed().savefig(DOCS / "images" / "speed.png", dpi=100)
    plot_decision_boundaries()[0, 0].figure.savefig(DOCS / "images" / "boundaries.png", dpi=80)
