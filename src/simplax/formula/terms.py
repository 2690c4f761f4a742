"""Reading one formula."""

import re
from dataclasses import dataclass

import formulaic
from formulaic.errors import FormulaicError
from formulaic.formula import SimpleFormula
from formulaic.parser.types import Factor

from simplax.errors import ModelError
from simplax.formula.expressions import Expression


@dataclass(frozen=True)
class Terms:
    """The right-hand side of a formula."""

    formula: SimpleFormula
    factors: tuple[Expression, ...]

    def __str__(self) -> str:
        terms = sorted(":".join(sorted(f.expr for f in term.factors)) for term in self.formula)
        return " + ".join(terms)


def _expression(factor: Factor) -> Expression:
    return Expression(factor.expr, is_column=factor.eval_method == Factor.EvalMethod.LOOKUP)


def read(text: str) -> tuple[Expression, Terms | None]:
    """The left-hand side of a formula, and its terms if it has a `~`."""
    if not isinstance(text, str):
        raise ModelError(f'A formula is text, such as "y ~ x", not {text!r}.')
    bare = re.sub(r"`[^`]*`", "", text)
    if re.search(r"-\s*offset\(", bare):
        raise ModelError(
            f"{text!r} subtracts an offset, which only removes it. Write + offset(-w)."
        )
    try:
        parsed = formulaic.Formula(text if "~" in bare else f"{text} ~ 1")
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        cause = str(error).splitlines()[0]
        if "`|`" in cause:
            cause = "it has a group term, and this version fits none. Use the group as a factor."
        elif "scaling" in cause:
            cause = "arithmetic must be wrapped in I(), as in I(y / 100)."
        raise ModelError(f"Cannot read the formula {text!r}: {cause}") from None
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not isinstance(left, SimpleFormula) or [len(term.factors) for term in left] != [1]:
        raise ModelError(
            f"{text!r} must have one name before the ~. Wrap arithmetic in I(), as in I(y / 100), "
            "and put backticks around a name with spaces."
        )
    if not isinstance(right, SimpleFormula):
        raise ModelError(
            f'{text!r} has several parts. Give each parameter its own formula: "y ~ x", "phi ~ z".'
        )
    factors = {
        factor.expr: _expression(factor)
        for term in right
        for factor in term.factors
        if factor.eval_method != Factor.EvalMethod.LITERAL
    }
    offsets = {text for text, factor in factors.items() if factor.function == "offset"}
    for term in right:
        if len(term.factors) > 1 and offsets & {factor.expr for factor in term.factors}:
            raise ModelError(f"An offset cannot be in an interaction, as it is in {term}.")
    if len(offsets) == len(right):
        raise ModelError(f"{text!r} has no coefficient to estimate. Keep at least the intercept.")
    terms = Terms(right, tuple(factors.values())) if "~" in bare else None
    return _expression(left[0].factors[0]), terms
