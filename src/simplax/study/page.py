"""A study as one HTML file, which needs no other file, no script and no network."""

import base64
import contextlib
import io
import json
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from simplax.errors import ModelError
from simplax.report import tables
from simplax.report.files import write_whole
from simplax.report.overview import TITLES
from simplax.study.results import StudyResults

_MOST_ZIPPED = 4
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; max-width: 70rem; margin: 2rem auto;
  padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc }
nav a { margin-right: 1rem }
img { max-width: 100%; display: block; margin: 1rem 0 }
div { overflow: auto; max-height: 36rem; margin: .6rem 0 }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .6rem; text-align: right; white-space: nowrap }
th { position: sticky; top: 0; background: #e9edf1 }
tr:nth-child(even) { background: #f6f7f8 }
pre { font-size: 12px; white-space: pre-wrap }
"""


def _table(table: pd.DataFrame) -> str:
    return f"<div>{tables.readable(table).to_html(index=False, border=0)}</div>"


def _picture(figure: Any, text: str) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png")
    source = base64.b64encode(content.getvalue()).decode()
    return f'<img alt="{escape(text)}" src="data:image/png;base64,{source}">'


def _measures(results: StudyResults) -> Iterator[str]:
    yield "<p>Monte Carlo standard errors are in brackets.</p>"
    summary = results._shown().drop(columns=["replicates", "failures"])
    for (fit, parameter), rows in summary.groupby(["fit", "parameter"], sort=False):
        yield f"<h3>{escape(f'Fit {fit}, parameter {parameter}')}</h3>"
        yield _table(rows.drop(columns=["fit", "parameter"]))


def _nested_loops(results: StudyResults) -> Iterator[str]:
    summary = results._shown()
    for measure in ["bias", "rmse", "coverage", "rejection_rate", *results._measures]:
        if summary[measure].notna().any():
            text = f"{TITLES.get(measure, measure)} over all conditions"
            yield _picture(results.plot.nested_loop(measure), text)


def _zips(results: StudyResults) -> Iterator[str]:
    parameters = results.plot.covered
    for name in parameters[:_MOST_ZIPPED]:
        yield _picture(results.plot.zip(name), f"The intervals for {name}")
    if len(parameters) > _MOST_ZIPPED:
        yield "<p>For the other parameters, use <code>results.plot.zip(name)</code>.</p>"


def _power(results: StudyResults) -> Iterator[str]:
    if "n" in results.grid and results.grid["n"].nunique() > 1:
        yield _picture(results.plot.power(), "Rejection rates by sample size")
        if len(sizes := results.sample_size().dropna(subset="n")):
            yield f"<p>The sample sizes that give a power of 0.8:</p>{_table(sizes)}"


def _comparison(results: StudyResults) -> Iterator[str]:
    table = _table(results.comparison())
    yield f"<p>Each fit less the baseline, on the replicates that both could use.</p>{table}"


def _failures(results: StudyResults) -> Iterator[str]:
    summary = results.summary()
    keys = [*results._settings(summary), "fit"]
    failed = summary.query("failed > 0").drop_duplicates(keys)
    columns = [*keys, "replicates", "used", "failed", "failures"]
    yield _table(failed[columns]) if len(failed) else "<p>No fit failed.</p>"


def _provenance(results: StudyResults) -> Iterator[str]:
    manifest, study = results._store.manifest, results._study
    yield f"<p>Seed {escape(str(study['seed']))}. The replicates were made with:</p>"
    yield _table(results.provenance)
    definition = escape(json.dumps(manifest["arguments"] or study, indent=1, ensure_ascii=False))
    yield f"<details><summary>The definition</summary><pre>{definition}</pre></details>"


def _whole(method: str, results: StudyResults) -> Iterator[str]:
    yield _table(getattr(results, method)())


_SECTIONS: dict[str, Callable[[StudyResults], Iterator[str]]] = {
    "Nested loops": _nested_loops,
    "Intervals": _zips,
    "Power": _power,
    "Measures": _measures,
    "Paired comparison": _comparison,
    "Selection": partial(_whole, "selection"),
    "Components": partial(_whole, "components"),
    "Failures": _failures,
    "Provenance": _provenance,
}


def write_page(results: StudyResults, path: Path) -> None:
    sections = {}
    for title, make in _SECTIONS.items():
        # A section that this study has nothing for is left out.
        with contextlib.suppress(ModelError):
            if content := "\n".join(make(results)):
                sections[title] = content
    name = escape(results.folder.resolve().name)
    links = "".join(f'<a href="#s{k}">{title}</a>' for k, title in enumerate(sections))
    body = [f'<h2 id="s{k}">{title}</h2>\n{own}' for k, (title, own) in enumerate(sections.items())]
    progress = escape(tables.progress_line(results.status(), len(results._store.damaged)))
    page = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Study {name}</title>\n<style>{_STYLE}</style>",
        f"<h1>Study {name}</h1>\n<p>{progress}</p>\n<nav>{links}</nav>",
        *body,
        "</html>\n",
    ]
    write_whole(path, lambda file: file.write_text("\n".join(page), "utf-8"))
