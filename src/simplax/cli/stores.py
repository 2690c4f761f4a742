"""`simplax status`, `simplax report` and `simplax replay`, which read a study's folder."""

import argparse
import re
from pathlib import Path

from simplax.errors import USABLE


def status_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a study's folder, finished or not")


def status(options: argparse.Namespace) -> int:
    from simplax.report.tables import label, progress_line
    from simplax.study.results import StudyResults

    results = StudyResults(options.folder)
    table = results.status()
    print(table.map(label).to_string(index=False))
    print(f"\n{progress_line(table, len(results._store.damaged))}")
    for environment in results.provenance.to_dict("records"):
        print("Made with", ", ".join(f"{key} {label(own)}" for key, own in environment.items()))
    return 0


def report_arguments(parser: argparse.ArgumentParser) -> None:
    status_arguments(parser)
    add = parser.add_argument
    add("--out", type=Path, metavar="FILE", help=".html, .csv, .md or .tex (default: report.html)")
    add("--table", help="summary, comparison, selection, components, sample_size or status")


def report(options: argparse.Namespace) -> int:
    from simplax.study.results import StudyResults

    name = f"{options.table}.md" if options.table else "report.html"
    path = options.out or options.folder / name
    results = StudyResults(options.folder)
    results.report(path, options.table)
    print(f"Wrote {path}." + " The study is not finished." * (not results.finished))
    return 0


def replay_arguments(parser: argparse.ArgumentParser) -> None:
    status_arguments(parser)
    add = parser.add_argument
    add("--replicate", type=int, required=True, metavar="R", help="its number, from 0")
    add("--condition", type=int, default=0, metavar="C", help="its number in simplax status")
    add("--fit", metavar="NAME", help="one of the study's fits (default: all)")
    add("--out", type=Path, metavar="DIR", help="write data.csv, and each fit's tables and plots")


def replay(options: argparse.Namespace) -> int:
    from simplax.cli import folder
    from simplax.report.files import write_csv
    from simplax.study.settings import shown
    from simplax.study.study import Study

    study = Study.from_folder(options.folder)
    data, fits = study.replay(options.condition, options.replicate, options.fit)
    condition = study._condition(options.condition)
    where = f" ({shown(condition.grid)})" if condition.grid else ""
    print(f"Replicate {options.replicate} of condition {options.condition}{where}\n\n{data}")
    if options.out:
        folder.require_empty(options.out)
        write_csv(options.out / "data.csv", data)
    for place, (name, fit) in enumerate(fits.items()):
        report = fit._report(study.level, condition.analyses[name].interval)
        print(f"\nFit {name}\n{report.text()}", flush=True)
        if options.out:
            own = name if re.fullmatch(r"[\w-]+", name) else f"fit {place}"
            folder.write(options.out / own, fit, report, study.level)
    if options.out:
        print(f"\n{options.out} holds data.csv and a folder for each fit.")
    return 0 if all(fit.status in USABLE for fit in fits.values()) else 1
