"""Results as JSON and as CSV."""

import csv
import io
import json
import math
import re
from typing import Any

# What a spreadsheet would run as a formula. A lone sign and a signed number are harmless.
FORMULA = re.compile(r"\s*(?![+-]?[\d.]*$)[=+\-@].*|[\t\r].*", re.DOTALL)


def as_json(value: Any) -> str:
    return json.dumps(_without_nan(value), indent=2, allow_nan=False, default=str) + "\n"


def as_csv(columns: dict[str, list[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_as_cell, columns))
    writer.writerows(zip(*(map(_as_cell, own) for own in columns.values()), strict=True))
    return text.getvalue()


def _as_cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.fullmatch(value) else value


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(own) for key, own in value.items()}
    if isinstance(value, list):
        return list(map(_without_nan, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
