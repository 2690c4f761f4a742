"""Figures computed by R packages, stored so that the tests need no R.

`Rscript validation/peers/reference.R` writes `reference.json` again. Each section of that file
has a `notes` entry that gives its coding and scales.
"""

import json
from pathlib import Path
from typing import Any


def load() -> dict[str, Any]:
    """The stored figures by section. R's NA is None."""
    return json.loads(Path(__file__).with_name("reference.json").read_text(encoding="utf-8"))
