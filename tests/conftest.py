import os
from pathlib import Path

import hypothesis
import pytest

from hornbeam import _core
from hornbeam._trees.base import TreeModel

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("HORNBEAM_EXAMPLES", "40")),
    # The fixtures below only flip switches, which may stay flipped between examples.
    suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def switch(monkeypatch):
    """A function that forces an instruction set and a search strategy until the test ends."""
    original = _core.instruction_set()

    def force(instruction_set, strategy=_core.SearchStrategy.automatic):
        _core.use_instruction_set(instruction_set)
        monkeypatch.setattr(TreeModel, "_strategy", strategy)

    yield force
    _core.use_instruction_set(original)


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request, switch):
    switch(request.param)
    return request.param


@pytest.fixture
def real_data():
    """A function that loads a named table as (X, y), or skips the test. CI may not skip."""
    import pandas as pd

    def load(name):
        path = Path(os.environ.get("HORNBEAM_DATA", "")) / f"{name}.parquet"
        if not path.exists():
            give_up = pytest.fail if os.environ.get("HORNBEAM_REQUIRE_DATA") else pytest.skip
            give_up(f"HORNBEAM_DATA does not name a folder with {name}.parquet")
        X = pd.read_parquet(path)
        return X, X.pop("target")

    return load
