"""The examples in the manual run."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (code := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", ["README.md", *sorted(EXAMPLES.keys() - {"README.md"})])
def test_a_pages_examples_run_in_order(page):
    matplotlib.use("agg")
    namespace = {}
    for example in EXAMPLES[page]:
        exec(compile(example, page, "exec"), namespace)
