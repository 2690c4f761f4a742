"""Reading one formula."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.formula import SimpleFormula
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Operator, Token

from simplax.errors import ModelError
from simplax.formula.expressions import Expression
from simplax.formula.limits import MAX_EXPANSION, MAX_FORMULA_LENGTH, MAX_TERMS, MAX_VARYING


@dataclass(frozen=True)
class Terms:
    """The right-hand side of a formula."""

    formula: SimpleFormula
    factors: tuple[Expression, ...]
    groups: tuple["Grouped", ...] = ()

    @property
    def offsets(self) -> tuple[str, ...]:
        return tuple(factor.text for factor in self.factors if factor.function == "offset")

    def __str__(self) -> str:
        terms = sorted(":".join(sorted(f.expr for f in term.factors)) for term in self.formula)
        return " + ".join([*terms, *sorted(map(str, self.groups))])


@dataclass(frozen=True)
class Grouped:
    """A group term: (terms | columns), or with || if its effects are independent."""

    terms: Terms
    columns: tuple[str, ...]
    correlated: bool

    def __str__(self) -> str:
        return f"({self.terms} {'|' if self.correlated else '||'} {':'.join(self.columns)})"


class _BoundedOperators(DefaultOperatorResolver):
    """formulaic's operators, each of which counts its cost before it runs. For one formula."""

    _spent = 0

    @property
    def operators(self) -> list[Operator]:
        operators = super().operators
        self._plain = {each.symbol: each.to_terms for each in operators if each.arity == 2}
        return [
            Operator(
                each.symbol,
                arity=2,
                precedence=each.precedence,
                associativity=each.associativity,
                to_terms=functools.partial(self._apply, each.symbol),
            )
            if each.arity == 2 and not each.structural
            else each
            for each in operators
        ]

    def _apply(self, symbol: str, left: Any, right: Any) -> Any:
        if symbol in ("**", "^"):
            return self._power(left, right)
        if symbol in ("+", "-"):
            # Copying a term costs about a quarter as much as multiplying by one factor.
            self._spent += (len(left) + len(right)) // 4
        else:
            if not left or not right:
                raise ModelError(f"one side of {symbol} has no terms. Remove it.")
            for one, other in ((left, right), (right, left)):
                self._spent += len(one) * sum(len(term.factors) for term in other)
        if self._spent <= MAX_EXPANSION:
            terms = self._plain[symbol](left, right)
            if len(terms) <= MAX_TERMS + 1:  # The intercept is not counted.
                return terms
        raise ModelError(
            f"it expands to more than {MAX_TERMS:,} terms, which is the limit, or repeats its "
            "terms too often. Keep to interactions of low order, as in (a + b + c)**2."
        )

    def _power(self, base: Any, exponent: Any) -> Any:
        """formulaic would list all n**k products, although most are the same few terms."""
        power = "+".join(map(str, exponent))
        if not (power.isascii() and power.isdecimal() and int(power) > 0):
            raise ModelError(f"the power is {power[:20]!r}. Give a whole number of at least 1.")
        terms = base
        for _ in range(int(power) - 1):
            terms, before = self._apply(":", terms, base), len(terms)
            if len(terms) == before:
                break
        return terms


def _expression(factor: Factor) -> Expression:
    return Expression(factor.expr, is_column=factor.eval_method == Factor.EvalMethod.LOOKUP)


_BAR = "A group term is added in brackets, as in y ~ x + (1 + x|site)."


def _group_terms(text: str) -> tuple[str, list[tuple[str, str, str]]]:
    """The formula without its group terms, and the left side, bar and right side of each."""
    tokens, kept, found, end, depth = list(tokenize(text)), "", [], 0, 0
    opened = 0
    bars: list[tuple[Token, int]] = []
    for place, token in enumerate(tokens):
        if token.kind == Token.Kind.CONTEXT:
            depth += 1 if token.token in "([" else -1
            if depth == 1 and token.token in "([":
                opened, bars = place, []
        elif token.kind == Token.Kind.OPERATOR and "|" in token.token and depth:
            bars.append((token, depth))
        if not (token.kind == Token.Kind.CONTEXT and depth == 0 and bars):
            continue
        bar, before = bars[0][0], tokens[max(opened - 1, 0)]
        after = tokens[place + 1].token[0] if place + 1 < len(tokens) else "+"
        added = before.kind == Token.Kind.OPERATOR and before.token in ("+", "~") and after in "+-"
        if not added or len(bars) > 1 or bars[0][1] > 1 or bar.token not in ("|", "||"):
            raise ModelError(f"it has a misplaced |. {_BAR}")
        starts: Any = [each.source_start for each in (before, tokens[opened], bar, token)]
        sign, opening, middle, closing = starts
        found.append((text[opening + 1 : middle], bar.token, text[middle:closing].lstrip("| ")))
        kept += text[end:sign] + "~ 1" * (before.token == "~")
        end, bars = closing + 1, []
    return kept + text[end:], found


def _grouped(left: str, bar: str, right: str) -> list[Grouped]:
    """One term for each grouping that `right` stands for, as a/b does for a and a:b."""
    shown = f"({left}{bar}{right})"
    no_columns = ModelError(f"After its bar, {shown} takes only columns: site, a:b or a/b.")
    if "".join(left.split()) in ("", "0", "-1"):
        raise ModelError(f"The group term {shown} needs 1 or covariates before its bar.")
    if right.strip() in ("", "0"):
        raise no_columns
    try:
        terms, by = (read(f"y ~ {side}")[1] for side in (left, f"0 + {right}"))
    except ModelError as error:
        raise ModelError(f"In the group term {shown[:200]}: {error}") from None
    assert terms is not None and by is not None
    if terms.offsets:
        raise ModelError(f"The group term {shown} has an offset. Move it out of the brackets.")
    factors = [factor for term in by.formula for factor in term.factors]
    if any(factor.eval_method != Factor.EvalMethod.LOOKUP for factor in factors):
        raise no_columns
    return [
        Grouped(terms, tuple(factor.expr for factor in term.factors), bar == "|")
        for term in by.formula
    ]


def read(text: str) -> tuple[Expression, Terms | None]:
    """The left-hand side of a formula, and its terms if it has a `~`."""
    if not isinstance(text, str):
        raise ModelError(f'A formula is text, such as "y ~ x", not {text!r}.')
    if len(text) > MAX_FORMULA_LENGTH:
        raise ModelError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_FORMULA_LENGTH:,}. "
            "Shorten the names of the columns, or drop some terms."
        )
    bare = re.sub(r"`[^`]*`", "", text)
    if re.search(r"-\s*offset\(", bare):
        raise ModelError(
            f"{text!r} subtracts an offset, which only removes it. Write + offset(-w)."
        )
    try:
        parser = DefaultFormulaParser(operator_resolver=_BoundedOperators())
        fixed, groups = _group_terms(text if "~" in bare else f"{text} ~ 1")
        parsed = formulaic.Formula(fixed, _parser=parser)
    except (
        FormulaicError,
        SyntaxError,
        ValueError,
        IndexError,
        RecursionError,
        MemoryError,
    ) as error:
        cause = str(error).partition("\n")[0]
        if isinstance(error, RecursionError | MemoryError):
            cause = "a term is nested too deeply. Compute it as a column of the data."
        elif "`|`" in cause:
            cause = f"it has a misplaced |. {_BAR}"
        elif "scaling" in cause:
            cause = "arithmetic must be wrapped in I(), as in I(y / 100)."
        shown = repr(text[:200]) + "..." * (len(text) > 200)
        raise ModelError(f"Cannot read the formula {shown}: {cause}") from None
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not isinstance(left, SimpleFormula) or [len(term.factors) for term in left] != [1]:
        raise ModelError(
            f"{text!r} must have one name before the ~. Wrap arithmetic in I(), as in I(y / 100), "
            "and put backticks around a name with spaces."
        )
    if not isinstance(right, SimpleFormula):
        raise ModelError(
            f'{text!r} has several parts. Give each parameter its own formula: "y ~ x", "phi ~ z". '
            + _BAR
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
    if len(groups) > MAX_VARYING:
        raise ModelError(f"The formula has {len(groups)} group terms. The limit is {MAX_VARYING}.")
    grouped = tuple(term for pieces in groups for term in _grouped(*pieces))
    terms = Terms(right, tuple(factors.values()), grouped) if "~" in bare else None
    return _expression(left[0].factors[0]), terms
