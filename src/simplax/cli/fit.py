"""`simplax fit`."""

import argparse
import re
import sys
import warnings
from pathlib import Path
from typing import Any

from simplax.errors import USABLE, DataError, FitWarning, ModelError, probability

_FLAGS = {
    r'\b(missing|decimal|sheet|method|response|integration|precision)="([^"]*)"': r'--\1 "\2"',
    r'(--missing "drop") to the model': r"\1",
    r"\bencoding=": "--encoding",
    r"\bbounds=\(([^,()]+), ([^,()]+)\)": r"--bounds \1 \2",
    r'sx\.Inflated\("(\w+)", at=\[(\d)(?:,( \d))?\]\)': r'"\1" with --inflate \2\3',
}
"""Messages name Python's options. These patterns respell them as the command's."""


def _setting(text: str) -> tuple[str, str]:
    # A name may hold "=", as in mu.I(x == 1), and so may a distribution, inside its brackets.
    found = re.fullmatch(r"(.+?)\s*=\s*(\w+\s*(?:\(.*\))?)\s*", text, re.DOTALL)
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return found[1].strip(), found[2]


def _counts(text: str) -> int | range:
    if not (found := re.fullmatch(r"\s*(\d+)\s*(?:(?:-|:|\.\.|to)\s*(\d+)\s*)?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor a range such as 1-5")
    return range(int(found[1]), int(found[2]) + 1) if found[2] else int(found[1])


def _active(text: str) -> dict[str, dict[str, int]]:
    column, _, rest = text.partition("=")
    pairs = [item.strip().rpartition(":") for item in rest.split(",")]
    if not all(level and count.strip().isdecimal() for level, _, count in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form time=1:2,2:3")
    if len(levels := {level.strip(): int(count) for level, _, count in pairs}) < len(pairs):
        raise argparse.ArgumentTypeError(f"{text!r} lists a level twice")
    return {column.strip(): levels}


def _family(options: argparse.Namespace) -> dict[str, Any]:
    family = _given(name=options.family, quantile=options.quantile, form=options.form)
    if options.inflate:
        family = {"name": "inflated", "family": family, "at": options.inflate}
    mixture = _given(shared=options.shared, order_by=options.order_by, active=options.active)
    if options.components is not None:
        return {"name": "mixture", "family": family, "components": options.components, **mixture}
    if mixture:
        raise ModelError("--shared, --order-by and --active need --components.")
    return family


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="a CSV, TSV, Excel or Parquet file")
    add("formula", nargs="+", help='such as "y ~ x", and then perhaps "phi ~ x"')
    add("--family", required=True, help="such as beta, simplex, llogistic or ordered_beta")
    add("--method", default="mcmc", help="mcmc (the default), ml or cloning")
    add("--out", type=Path, metavar="DIR", help="write tables, plots and the saved fit here")
    add = parser.add_argument_group("the model").add_argument
    add("--bounds", type=float, nargs=2, metavar=("LOWER", "UPPER"), help="such as 0 100")
    add("--inflate", type=int, nargs="+", choices=(0, 1), help="allow the lower or upper bound")
    add("--quantile", type=float, metavar="P", help="model this quantile, not the median")
    add("--curve", nargs=2, metavar=("NAME", "COLUMN"), help="such as gompertz day")
    add("--form", help="of the stable family: S0 (the default), S1 or buckle")
    settings: Any = {"type": _setting, "action": "append", "default": []}
    add("--link", **settings, metavar="NAME=LINK", help="such as mu=cloglog; may be repeated")
    add("--prior", **settings, metavar="NAME=LAW", help='such as "mu.x=Normal(0, 1)"; likewise')
    add("--missing", choices=("raise", "drop"), default="raise", help="drop skips rows with gaps")
    add("--response", choices=("value", "logit"), default="value", help="the response's form")
    add = parser.add_argument_group("a mixture").add_argument
    add("--components", type=_counts, metavar="K", help="their number, or a range such as 1-5")
    add("--shared", action="append", metavar="NAME", help="such as phi or mu.x; may be repeated")
    add("--order-by", metavar="NAME", help="what rises with the component in every draw")
    add("--active", type=_active, metavar="COLUMN=LEVEL:K,...", help="such as time=1:2,2:3")
    add = parser.add_argument_group("the fit").add_argument
    add("--seed", type=int, default=1, help="default: 1")
    add("--ess", type=int, help="the effective sample size to reach (default: 1000)")
    add("--sampler", help="such as nuts, gibbs or buckle (default: auto)")
    add("--precision", help="float64 (the default), or float32 for a TPU")
    add("--integration", help="of group effects by ML: laplace (the default), quadrature or qmc")
    add("--clones", type=int, nargs="+", metavar="K", help="the numbers of clones to run")
    add("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    add("--interval", help="equal_tailed or hpd for MCMC; wald, profile or bootstrap for ML")
    add = parser.add_argument_group("the file").add_argument
    add("--sheet", help="the sheet of a workbook")
    add("--encoding", help="of a text file that is not in UTF-8, UTF-16 or Windows-1252")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or , if the file leaves it open")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def run(options: argparse.Namespace) -> int:
    try:
        return _run(options)
    except (ModelError, DataError) as error:
        message = str(error)
        for pattern, flag in _FLAGS.items():
            message = re.sub(pattern, flag, message)
        raise type(error)(message) from None


def _run(options: argparse.Namespace) -> int:
    from simplax.api import Model
    from simplax.assess.summaries import interval_name
    from simplax.cli import folder
    from simplax.formula.files import read_table
    from simplax.inference.methods import as_method

    if any("~" not in text or text == "~" for text in options.formula[1:]):
        raise ModelError('Put each formula in quotes, as in "y ~ x" "phi ~ x".')
    model = Model(
        *options.formula,
        family=_family(options),
        curve=options.curve and dict(zip(("name", "x"), options.curve, strict=True)),
        links=dict(options.link),
        priors=dict(options.prior),
        bounds=options.bounds,
        missing=options.missing,
        response=options.response,
    )
    clones = options.clones and (options.clones if options.clones[1:] else options.clones[0])
    own = {name: getattr(options, name) for name in ("ess", "sampler", "integration", "precision")}
    method = as_method(_given(name=options.method, clones=clones, **own))
    interval_name(options.interval, method.name == "mcmc")
    level = probability("level", options.level)
    if options.out:
        folder.require_ours(options.out)
    data = read_table(
        options.data,
        sheet=options.sheet,
        encoding=options.encoding,
        decimal=options.decimal,
        columns=model.columns,
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FitWarning)
        fit = model.fit(data, method, seed=options.seed)
    report = fit._report(level, options.interval)
    print(report.text(), flush=True)
    for warning in caught:
        if warning.category is FitWarning:
            print(f"\nsimplax: {warning.message}", file=sys.stderr)
    if options.out:
        names = folder.write(options.out, fit, report, level)
        print(f"\n{options.out} holds {', '.join(names)}.")
    return 0 if fit.status in USABLE else 1
