"""What is measured. To add a case, add a line."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bench.contenders import beside_peers, own_variants
from bench.datasets import as_mixed_frame, changed, named, synthetic, with_gaps
from hornbeam import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)


@dataclass
class Case:
    name: str
    data: Callable | None = None  # by default, the public table of this name
    learner: type = RandomForestClassifier
    settings: dict = field(default_factory=dict)
    jobs: tuple = ("fit", "predict")
    weighted: bool = False
    contenders: Callable = beside_peers

    def load(self):
        return self.data() if self.data else named(self.name.split()[0])


def trees(count, **settings):
    return {"n_estimators": count, **settings}


medium = partial(synthetic, 60_000)

GROUPS = {
    "forest": [
        Case("dense", synthetic, settings=trees(20)),
        Case("covertype", settings=trees(20)),
        Case("fashion_mnist", settings=trees(20)),
        Case("letter", settings=trees(100)),
    ],
    "regression": [
        Case("casp", learner=RandomForestRegressor, settings=trees(50)),
        Case("california_housing", learner=RandomForestRegressor, settings=trees(50)),
    ],
    "row": [
        Case("magic", settings=trees(100), jobs=("one row",)),
    ],
    "tree": [
        Case("dense", synthetic, DecisionTreeClassifier),
        Case("covertype", learner=DecisionTreeClassifier),
    ],
    "shapes": [
        Case("200 rows", partial(synthetic, 250), settings=trees(100)),
        Case("spambase", settings=trees(100)),
        Case("shuttle", settings=trees(100)),
        Case("10,000 columns", partial(synthetic, 2_500, 10_000), settings=trees(20)),
        Case("200 classes", partial(medium, n_classes=200), settings=trees(10)),
        Case("1% positives", partial(medium, weights=[0.99], flip_y=0), settings=trees(20)),
        Case("pure noise", partial(medium, flip_y=1), settings=trees(20)),
        Case("10% missing", lambda: changed(medium(), with_gaps), settings=trees(20)),
        Case("mixed frame", lambda: changed(medium(), as_mixed_frame), settings=trees(20)),
        Case(
            "float64, Fortran order",
            lambda: changed(medium(), lambda X: np.asfortranarray(X, float) * np.pi),
            settings=trees(20),
        ),
        Case("entropy", medium, settings=trees(20, criterion="entropy")),
        Case("real weights", medium, settings=trees(20, bootstrap=False), weighted=True),
        Case("leaves of 10", medium, settings=trees(20, min_samples_leaf=10)),
        Case("depth 5", medium, settings=trees(100, max_depth=5)),
        Case("casp tree", learner=DecisionTreeRegressor),
    ],
    "scaling": [
        Case("dense", synthetic, settings=trees(20), contenders=own_variants),
        Case(
            "dense x10", partial(synthetic, 2_500_000), settings=trees(20), contenders=own_variants
        ),
        Case("dense tree", synthetic, DecisionTreeClassifier, contenders=own_variants),
        Case("casp", learner=RandomForestRegressor, settings=trees(50), contenders=own_variants),
    ],
}

CASES = {f"{group}/{case.name}": case for group, cases in GROUPS.items() for case in cases}
