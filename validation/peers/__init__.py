"""Figures computed by R packages, stored so that the tests need no R.

`Rscript validation/peers/NAME.R` writes `NAME.json` again. The `notes` in each give its coding and
scales.
"""

import json
from pathlib import Path
from typing import Any


def load(name: str = "reference") -> dict[str, Any]:
    """The stored figures by section. R's NA is None."""
    return json.loads(Path(__file__).with_name(f"{name}.json").read_text(encoding="utf-8"))
