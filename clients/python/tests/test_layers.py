import graphlib
import re
from pathlib import Path

import redis_guard


def test_the_packages_import_each_other_in_no_circle():
    root = Path(redis_guard.__file__).parent
    imports = {}
    for file in root.rglob("*.py"):
        parts = file.relative_to(root).with_suffix("").parts
        pattern = rf"^ *from \.{{{len(parts)}}}(\w+)"
        imports.setdefault(parts[0], set()).update(
            re.findall(pattern, file.read_text(), re.MULTILINE)
        )
    assert "_client" in imports["_loading"]
    graphlib.TopologicalSorter(imports).prepare()
