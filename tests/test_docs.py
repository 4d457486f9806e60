"""The examples in the manual run, and so does the command that the README starts with."""

import re
from pathlib import Path

import pytest

from hornbeam._cli import main

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (code := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", ["README.md", *sorted(EXAMPLES.keys() - {"README.md"})])
def test_a_pages_examples_run_in_order(page):
    namespace = {}
    for example in EXAMPLES[page]:
        exec(compile(example, page, "exec"), namespace)


def test_compare_prints_accuracy_kappa_and_times(capsys):
    main(["compare"])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()][4:]
    figures = {name: list(map(float, rest)) for name, *rest in rows}
    assert figures["RandomForestClassifier"][0] > 0.96
    assert figures["MLPClassifier"][0] > 0.96
    assert figures["LogisticRegression"][0] > 0.95
    assert figures["DecisionTreeClassifier"][0] > 0.8
    for accuracy, kappa, fit, predict in figures.values():
        # The ten digits are about equally common, so chance is a tenth.
        assert kappa == pytest.approx((accuracy - 0.1) / 0.9, abs=0.002)
        assert fit > 0
        assert predict > 0
