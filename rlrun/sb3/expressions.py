"""The Python in a Zoo file's strings, read as data."""

import ast
from typing import Any


def read_expression(text: str) -> Any:
    """Literals, `dict(...)` and names, such as `nn.ReLU`, which becomes the text "ReLU".

    Raises ValueError for anything else.
    """
    try:
        spaced = text.replace("\xa0", " ")  # as text that was copied from a web page has them
        return _value(ast.parse(f"({spaced}\n)", mode="eval").body)
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError("it is not valid Python") from None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name, value=ast.Name() | ast.Attribute()):
            return name
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_value, items))
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=given) if all(
            each.arg for each in given
        ):
            return {each.arg: _value(each.value) for each in given}
        case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
            return ast.literal_eval(node)
    raise ValueError(f"it has the code {ast.unparse(node) if node else '**':.60}")
