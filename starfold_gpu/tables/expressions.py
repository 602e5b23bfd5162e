"""Reading an expression such as `g-r`. Python's parser gives a tree, and nothing is ever run."""

import ast
import math
import warnings
from dataclasses import dataclass

from starfold_gpu.errors import InputError
from starfold_gpu.tables.arithmetic import FUNCTIONS, Term, apply, constant

LONGEST = 500  # characters
DEEPEST = 40
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_ALLOWED = f"numbers, columns, + - * / ** and the functions {', '.join(FUNCTIONS)}"


@dataclass(frozen=True)
class Operation:
    name: str  # an operator or a function
    operands: tuple["Node", ...]
    text: str


Node = Operation | str | float  # text is the name of a column


def _operation(name: str, operands: list[Node], text: str) -> Node:
    """Work on numbers alone is done at once, so that `9**9**9` is refused before any row."""
    numbers = [constant(own) for own in operands if isinstance(own, float)]
    if len(numbers) < len(operands):
        return Operation(name, tuple(operands), text)
    return _finite(float(apply(name, numbers, text).values), text)


def _finite(number: float, text: str) -> float:
    if not math.isfinite(number):
        raise InputError(f"{text[:40]} is undefined or too large")
    return number


def _convert(node: ast.expr, source: str, depth: int) -> Node:
    if depth > DEEPEST:
        raise InputError(f"it is more than {DEEPEST} operations deep")
    text = ast.get_source_segment(source, node) or source

    def operation(name: str, *operands: ast.expr) -> Node:
        return _operation(name, [_convert(own, source, depth + 1) for own in operands], text)

    match node:
        case ast.Name():
            return text  # the parser's own `id` has a Greek mu in place of a micro sign
        case ast.Constant(value=str(name)):
            return name
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return _finite(float(str(number)), text)
        case ast.UnaryOp(op=ast.UAdd()):
            return _convert(node.operand, source, depth + 1)
        case ast.UnaryOp(op=ast.USub()):
            return operation("negative", node.operand)
        case ast.BinOp(op=ast.BitXor()):
            raise InputError("a power is written **, not ^")
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return operation(_OPERATORS[type(node.op)], node.left, node.right)
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in FUNCTIONS:
            if len(node.args) != (count := FUNCTIONS[name]):
                raise InputError(f"{name} takes {count} argument{'s' * (count > 1)}")
            return operation(name, *node.args)
    raise InputError(f"it may hold only {_ALLOWED}")


def parse(text: str) -> Node:
    if len(text) > LONGEST:
        raise InputError(f"it has {len(text):,} characters, and the limit is {LONGEST}")
    try:
        with warnings.catch_warnings(action="ignore"):  # of Python's escapes in a quoted name
            tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise InputError(getattr(error, "msg", str(error))) from None
    except (MemoryError, RecursionError):  # the parser's own limits
        raise InputError(f"it is more than {DEEPEST} operations deep") from None
    if ast.get_source_segment(text, tree) != text and "#" in text:
        raise InputError("a # would hide the rest of it")
    if isinstance(node := _convert(tree, text, 0), float):
        raise InputError("it names no column")
    return node


def names_in(node: Node) -> list[str]:
    """In the order of their first use."""
    if isinstance(node, Operation):
        return list(dict.fromkeys(name for own in node.operands for name in names_in(own)))
    return [node] if isinstance(node, str) else []


def evaluate(node: Node, columns: dict[str, Term]) -> Term:
    if isinstance(node, Operation):
        return apply(node.name, [evaluate(own, columns) for own in node.operands], node.text)
    return columns[node] if isinstance(node, str) else constant(node)
