"""Arithmetic on named arrays, as a user writes it in a settings file: `(T + 300) * (P / 1e5) ** 0.2857`."""

import ast
import operator
from collections.abc import Callable
from typing import Any

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
_LONGEST = 300  # characters, which also bounds how deeply it nests


def evaluate(formula: str, value_of: Callable[[str], Any]) -> Any:
    """The result in single precision. Anything but numbers, names, brackets and + - * / ** is a `ValueError`."""
    import numpy as np  # not at the top, since the driver of a run reads the settings and loads no numerical library

    fault = ValueError(f"{formula[:60]!r} is not a formula of numbers, names, brackets and + - * / **")

    def result(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return np.float32(number)
            case ast.Name(name):
                return value_of(name)
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](result(operand))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](result(left), result(right))
        raise fault

    if len(formula) > _LONGEST:
        raise ValueError(f"a formula may have at most {_LONGEST} characters")
    try:
        tree = ast.parse(formula.strip(), mode="eval")
    except SyntaxError:
        raise fault from None
    with np.errstate(all="ignore"):
        return result(tree.body)


def names_in(formula: str) -> list[str]:
    """The names that a formula uses, in order. It must use one at least."""
    import numpy as np

    names: dict[str, np.float32] = {}
    evaluate(formula, lambda name: names.setdefault(name, np.float32(1)))
    if not names:
        raise ValueError(f"{formula!r} names no variable")
    return list(names)
