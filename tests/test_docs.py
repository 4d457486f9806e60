"""The examples in the manual run, and what it says of other files holds."""

import re
import runpy
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest
from onnx.reference import ReferenceEvaluator

ROOT = Path(__file__).resolve().parent.parent
PAGES = {
    page: page.read_text("utf-8")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
EXAMPLES = {
    page.name: code
    for page, text in PAGES.items()
    if (code := re.findall(r"```python\n(.*?)```", text, re.DOTALL))
}


@pytest.mark.parametrize("page", ["README.md", *sorted(EXAMPLES.keys() - {"README.md"})])
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch, real_data):
    if page == "example.md":  # which would download it
        adult = real_data("adult")
        monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda **_: adult)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    if not find_spec("onnxruntime"):  # it has no wheels for the newest Python
        stand_in = SimpleNamespace(InferenceSession=ReferenceEvaluator)
        monkeypatch.setitem(sys.modules, "onnxruntime", stand_in)
    namespace = {}
    for example in EXAMPLES[page]:
        exec(compile(example, page, "exec"), namespace)


def test_links_within_the_manual_lead_to_a_page_and_a_heading():
    targets = {(page, "") for page in PAGES} | {
        (page, re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower())
        for page, text in PAGES.items()
        for heading in re.findall(r"^#+ (.*)", text, re.MULTILINE)
    }
    # The tests also run beside a wheel, without the rest of the repository.
    links = {
        ((page.parent / (path or page.name)).resolve(), anchor)
        for page, text in PAGES.items()
        for path, anchor in re.findall(r"\]\(([\w./-]+\.md)?#?([\w-]*)\)", text)
        if "bench/" not in path and "CHANGELOG" not in path
    }
    assert len(links) > len(PAGES)
    assert links - targets == set()


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["reference"](), "run docs/make_reference.py"


def test_each_of_scikit_learns_tests_that_differs_has_its_row():
    listed = tomllib.loads((ROOT / "tests" / "upstream" / "failures.toml").read_text("utf-8"))
    page = (ROOT / "docs" / "differences.md").read_text("utf-8")
    assert [row for row in listed["difference"] if f"\n| {row}" not in page] == []
