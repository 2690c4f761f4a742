"""The allow-list that keeps text in a formula from ever running as code.

formulaic passes each factor to Python's `eval`. Before it does, the factor must consist only of
columns, numbers, arithmetic and named transforms.
"""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import scipy.special
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.stateful_transforms import stateful_eval

from simplax.errors import DataError, ModelError, listed
from simplax.formula.limits import MAX_BASIS, MAX_NESTING

# fmt: off
_NUMPY = (
    "abs", "sqrt", "cbrt", "square", "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos",
    "tan", "tanh", "arcsin", "arccos", "arctan", "floor", "ceil", "sign", "power", "minimum",
    "maximum",
)
# fmt: on
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _NUMPY},
    "logit": scipy.special.logit,
    "expit": scipy.special.expit,
    "I": TRANSFORMS["I"],
    "offset": TRANSFORMS["I"],
}
_LEARNED = ("C", "scale", "center", "standardize", "poly", "bs", "cr", "cs", "cc")
"""Transforms that learn levels, moments or knots from the data."""
_CONTRASTS = ("treatment", "sum", "helmert", "diff", "poly", "SAS")
_CONTRAST_CLASSES = ("Treatment", "Sum", "Helmert", "Diff", "Poly")

_ARITHMETIC: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def parse(text: str) -> ast.expr:
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ModelError(f"Cannot read {text[:200]!r}: {getattr(error, 'msg', error)}.") from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_NESTING + 1):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    raise ModelError(
        f"{text[:60]!r}... nests more than {MAX_NESTING} operations, which is the limit. Compute "
        "it as a column of the data."
    )


def number_in(node: ast.expr) -> float | None:
    """The value of arithmetic on plain numbers, in floating point; None for anything else."""
    try:
        match node:
            case ast.Constant(value=int() | float() as value):
                return float(value)
            case ast.UnaryOp(op=op, operand=operand):
                operands = [number_in(operand)]
            case ast.BinOp(op=op, left=left, right=right):
                operands = [number_in(left), number_in(right)]
            case _:
                return None
        if type(op) not in _ARITHMETIC or None in operands:
            return None
        return _ARITHMETIC[type(op)](*operands)
    except ArithmeticError, ValueError:
        raise ModelError(f"{ast.unparse(node)[:80]} is not a finite number.") from None


def _is_logical(node: ast.expr) -> bool:
    """Whether NumPy gives this piece as Booleans, whose sum is only their `or`."""
    match node:
        case ast.BinOp(op=ast.Mult() | ast.BitAnd() | ast.BitOr()):
            return _is_logical(node.left) and _is_logical(node.right)
        case ast.UnaryOp(operand=inner) | ast.Call(func=ast.Name(id="I"), args=[inner]):
            return _is_logical(inner)
    return isinstance(node, ast.Compare)


def _is_step(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func).removeprefix("np.") in ("floor", "ceil", "sign")
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.FloorDiv | ast.Mod)
    return isinstance(node, ast.Compare)


def _width(node: ast.AST) -> int:
    """How many columns of numbers a piece gives, with formulaic's defaults."""
    inner = max(map(_width, ast.iter_child_nodes(node)), default=1)
    name = getattr(getattr(node, "func", None), "id", None)
    if not isinstance(node, ast.Call) or name not in ("poly", "bs", "cr", "cs", "cc"):
        return inner
    order = ("degree",) if name == "poly" else ("df", "knots", "degree", "include_intercept")
    options = dict(zip(order, node.args[1:], strict=False))
    options |= {str(keyword.arg): keyword.value for keyword in node.keywords}
    size = {key: number_in(value) for key, value in options.items()}
    knots = len(getattr(options.get("knots"), "elts", ()))
    if name == "poly":
        own = size.get("degree") or 1
    elif name == "bs":
        degree = 3 if size.get("degree") is None else size["degree"] or 0
        own = size.get("df") or knots + degree + bool(size.get("include_intercept"))
    else:
        own = size.get("df") or knots + (1 if name == "cc" else 2)
    # A wrong option, negative or not finite, is for formulaic to report.
    return inner * (int(own) if 1 <= own < math.inf else 1)


class Expression:
    """One factor of a formula, checked against the allow-list."""

    def __init__(self, text: str, is_column: bool = False) -> None:
        self.text = text
        self.columns: list[str] = []
        self.labels: list[str] = []
        """The columns that C() declares to be categorical."""
        self.inputs: list[ast.expr] = []
        """The largest pieces that can be computed row by row, without learning anything."""
        self._learners: set[str] = set()
        self._aliases: dict[str, str] = {"column": text} if is_column else {}
        taken = dict.fromkeys(re.findall(r"\w+", re.sub("`[^`]*`", "", text)))
        code = "column" if is_column else sanitize_variable_names(text, taken, self._aliases)
        self.tree = parse(code)
        if not self._check(self.tree):
            self.inputs.append(self.tree)

    @property
    def function(self) -> str | None:
        """The transform that is applied last, if any."""
        return ast.unparse(self.tree.func) if isinstance(self.tree, ast.Call) else None

    @property
    def width(self) -> int:
        """How many columns it gives, unless it is categorical."""
        return _width(self.tree)

    def categorical_part(self, frame: pd.DataFrame) -> ast.expr | None:
        """The piece whose values are this factor's levels; None if it is numeric."""
        node = self.tree
        while isinstance(node, ast.Call) and ast.unparse(node.func) in ("I", "offset", "C"):
            if ast.unparse(node.func) == "C":
                return node.args[0]
            node = node.args[0]
        is_text = isinstance(node, ast.Name) and frame[self.columns[0]].dtype.kind == "O"
        return node if is_text else None

    @property
    def listed_levels(self) -> int:
        """How many levels an option of C() spells out."""
        lists = (node for node in ast.walk(self.tree) if isinstance(node, ast.List | ast.Tuple))
        return max((len(node.elts) for node in lists), default=0)

    @property
    def stepped(self) -> set[str]:
        """The columns in which it jumps, as `I(x > 0)` and `floor(x)` do."""
        inside = (each for node in filter(_is_step, ast.walk(self.tree)) for each in ast.walk(node))
        names = {each.id for each in inside if isinstance(each, ast.Name)}
        return {self._aliases.get(name, name) for name in names} & set(self.columns)

    def evaluate(self, node: ast.expr, frame: pd.DataFrame, state: Any = None) -> Any:
        """The value of a piece of this expression, whose transforms may have a learnt `state`."""
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        named = {name: self._aliases.get(name, name) for name in names}
        columns = {name: frame[column] for name, column in named.items() if column in self.columns}
        try:
            with np.errstate(all="ignore"):
                scope = {**TRANSFORMS, **FUNCTIONS, **columns}
                return stateful_eval(ast.unparse(node), scope, None, state, None)
        except (TypeError, ValueError, ArithmeticError) as error:
            raise DataError(
                f"Cannot compute {self.text}: {error}. Check the type of {listed(self.columns)}."
            ) from None

    def _refuse(self, node: ast.AST) -> NoReturn:
        raise ModelError(
            f"{ast.unparse(node)[:80]!r} is not allowed in the formula term {self.text[:200]!r}. "
            "Terms may hold columns (in backticks if the name is not one word), numbers, "
            f"arithmetic, comparisons and these transforms: {', '.join([*FUNCTIONS, *_LEARNED])}."
        )

    def _check(self, node: ast.expr) -> bool:
        """Check a piece that stands for a column or a number. Says whether it learns from data."""
        if number_in(node) is not None:
            return False
        match node:
            case ast.Name(id=name) if not name.startswith("__"):
                self.columns.append(self._aliases.get(name, name))
                return False
            case ast.Attribute(value=ast.Name(id="np"), attr="pi" | "e"):
                return False
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Invert(), operand=operand):
                return self._check_all([operand])
            case ast.BinOp(op=ast.BitXor()):
                raise ModelError(f"^ is not allowed in {self.text!r}. Write a power as x**2.")
            case ast.BinOp(op=ast.Add()) if _is_logical(node.left) and _is_logical(node.right):
                raise ModelError(
                    f"Adding comparisons is not allowed in {self.text!r}, as it could mean either "
                    "of two things. Write 1 * (a > 0) + (b > 0) to count them, or use | for 'or'."
                )
            case ast.BinOp(op=op) if type(op) in (*_ARITHMETIC, ast.BitAnd, ast.BitOr):
                return self._check_all([node.left, node.right], node)
            case ast.Compare(ops=[op], comparators=[right]) if isinstance(op, _COMPARISONS):
                sides = [side for side in (node.left, right) if not self._is_text(side)]
                return self._check_all(sides, node)
            case ast.Call():
                return self._check_call(node)
        self._refuse(node)

    def _check_all(self, nodes: list[ast.expr], parent: ast.expr | None = None) -> bool:
        before = len(self.columns)
        learns = [self._check(node) for node in nodes]
        # Python's integers have no limit, so arithmetic without a column stays with `number_in`.
        constant = len(self.columns) == before and "np." not in ast.unparse(parent or nodes[0])
        if parent is not None and constant:
            self._refuse(parent)
        if any(learns):
            self.inputs += [node for node, learnt in zip(nodes, learns, strict=True) if not learnt]
        return any(learns)

    def _check_call(self, call: ast.Call) -> bool:
        name = ast.unparse(call.func)
        plain = name.removeprefix("np.") if name.removeprefix("np.") in _NUMPY else name
        if plain in FUNCTIONS:
            if len(call.args) != getattr(FUNCTIONS[plain], "nin", 1) or call.keywords:
                self._refuse(call)
            return self._check_all(call.args, call if plain in ("I", "offset") else None)
        if name not in _LEARNED or not call.args:
            self._refuse(call.func)
        before = len(self.columns)
        if not self._check(call.args[0]):
            self.inputs.append(call.args[0])
        if len(self.columns) == before:
            self._refuse(call)
        if name == "C":
            self.labels += self.columns[before:]
        else:
            self._refuse_repeats(call)
        self._check_options(call, call.args[1:], sized=name not in ("C", "scale", "standardize"))
        return True

    def _refuse_repeats(self, call: ast.Call) -> None:
        """formulaic would learn such a transform anew from the rows of every prediction.

        It files what it learns under the text of the call, once for each term, and respells a
        name in backticks at random when it meets it a second time.
        """
        columns = list(self._aliases.values())
        respelt = {
            alias for place, alias in enumerate(self._aliases) if columns[place] in columns[:place]
        }
        names = {node.id for node in ast.walk(call) if isinstance(node, ast.Name)}
        if ast.unparse(call) in self._learners or names & respelt:
            raise ModelError(
                f"The term {self.text[:200]!r} repeats {ast.unparse(call.func)}() or its column "
                "in backticks, so new rows could not be coded alike. Use each once, as in "
                "I(scale(x) ** 2), or compute the term as a column of the data."
            )
        self._learners.add(ast.unparse(call))

    def _check_options(self, call: ast.Call, positional: list[ast.expr], sized: bool) -> None:
        options = [(None, node) for node in positional] + [
            (k.arg or "_", k.value) for k in call.keywords
        ]
        for name, node in options:
            if sized and name in (None, "df", "degree") and (number_in(node) or 0) > MAX_BASIS:
                raise ModelError(
                    f"A degree or df of {ast.unparse(node)[:80]} is not allowed in "
                    f"{self.text[:200]!r}, as the limit is {MAX_BASIS:,}. Give a smaller one."
                )
            if (name or "").startswith("_"):
                self._refuse(call)
            self._check_option(node)

    def _check_option(self, node: ast.expr) -> None:
        contrasts = (*_CONTRAST_CLASSES, *(f"contr.{name}" for name in _CONTRASTS))
        if isinstance(node, ast.List | ast.Tuple):
            for element in node.elts:
                self._check_option(element)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in contrasts:
            self._check_options(node, node.args, sized=False)
        elif not (
            self._is_text(node)
            or number_in(node) is not None
            or ast.unparse(node) in (*contrasts, "None")
        ):
            self._refuse(node)

    def _is_text(self, node: ast.expr) -> bool:
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            return False
        # formulaic pastes a term into source code between quotes, which these could break out of.
        if set(node.value) & set("\"'\\`") or not node.value.isprintable():
            self._refuse(node)
        return True
