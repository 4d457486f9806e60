import math

import pytest

from hornbeam._base.early_stopping import EarlyStopping


def stop_index(stopping, scores):
    return next((at for at, score in enumerate(scores) if stopping.should_stop(score)), None)


@pytest.mark.parametrize(
    ("reference", "scores", "expected"),
    [
        ("best", [0, 2, 4, 6, 8], 2),
        ("last_improvement", [0, 2, 4, 6, 8], None),
        ("window", [0, 2, 4, 6, 8], None),
        ("best", [0, 3, 6, 9], None),
        ("last_improvement", [0, 3, 3, 9], 2),
        ("window", [0, 3, 3, 9], 2),
        ("best", [0, 9, 0, 13, 0, 5, 6], 5),
        ("window", [0, 9, 0, 13, 0, 5, 6], 5),
        ("window", [9, 0], None),
    ],
)
def test_it_stops_where_the_rule_says(reference, scores, expected):
    assert stop_index(EarlyStopping(2, 3, reference), scores) == expected


def test_it_knows_the_last_improvement():
    stopping = EarlyStopping(3, 1, "last_improvement")
    assert stop_index(stopping, [-math.inf, 5, 5.5, 6.5, 7, 7, 7, 20]) == 6
    assert stopping.last_improvement == 3


def test_infinite_patience_never_stops():
    assert stop_index(EarlyStopping(math.inf, 0), [3, 2, 1, 0]) is None
