"""Run the examples of the README and the getting-started page. Print the saved files' digest."""

import hashlib
import re
import sys
from pathlib import Path

import hornbeam

ROOT = Path(__file__).parents[1]

if not Path(hornbeam.__file__).is_relative_to(sys.prefix):
    sys.exit(f"{hornbeam.__file__} is not the installed package.")
for page in (ROOT / "README.md", ROOT / "docs" / "getting-started.md"):
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(example, page.name, "exec"), namespace)

saved = sorted(Path().glob("*.hornbeam"))
if not saved:
    sys.exit("The examples saved no model.")
print(*(f"{path} {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in saved))
