"""Conditions on rows, such as `price < 20 and brand != 'Acme'`. They are parsed and never run as code."""

import ast
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kgrec.models.errors import KgrecError

Value = str | int | float | bool | None
Columns = Callable[[str, Value], pa.Array]
"""Gives the named column, in a type that compares with the value."""

MAX_LENGTH = 2000
_TOKEN = re.compile(r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|[^\W\d][\w.]*|\d[\w.]*|[<>!=]+""")
_SQL_WORDS = {"=": "==", "<>": "!=", "null": "None", "true": "True", "false": "False"}
_TESTS = {ast.Lt: pc.less, ast.LtE: pc.less_equal, ast.Gt: pc.greater, ast.GtE: pc.greater_equal}
_OPPOSITES = (ast.NotEq, ast.NotIn, ast.IsNot)
_MIRRORED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}


class Condition:
    """Columns compared with values, joined by `and`, `or` and `not`.

    An empty cell passes only `!=`, `not in` and `is null`. A list passes if any of its values does.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[str] = []
        try:
            if len(text) > MAX_LENGTH:
                raise KgrecError(f"The condition is longer than the limit of {MAX_LENGTH:,} characters.")
            self._tree = ast.parse(" ".join(_TOKEN.sub(self._in_python, text).splitlines()).strip(), mode="eval").body
            self._test(self._tree, lambda name, value: pa.array([value]))
        except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
            raise KgrecError(
                f"The condition {text[:200]!r} cannot be read. Compare columns with values, as in "
                "\"price < 20 and brand not in ('Acme', 'Zed')\"."
            ) from None

    def holds(self, columns: Columns) -> pa.Array:
        """[rows] bool"""
        return self._test(self._tree, columns)

    def _in_python(self, token: re.Match[str]) -> str:
        text, word = token[0], token[0].lower()
        if text[0] in "'\"":
            return repr(text[1:-1].replace("''", "'") if text[0] == "'" else text[1:-1])
        if word in _SQL_WORDS or word in ("and", "or", "not", "in", "is") or re.match(r"[\d<>!=]", word):
            return _SQL_WORDS.get(word, word)
        self.names.append(text.strip("`"))
        return f" _{len(self.names) - 1} "

    def _test(self, node: ast.expr, columns: Columns) -> pa.Array:
        match node:
            case ast.BoolOp(op, parts):
                return reduce(pc.and_ if isinstance(op, ast.And) else pc.or_, (self._test(p, columns) for p in parts))
            case ast.UnaryOp(ast.Not(), part):
                return pc.invert(self._test(part, columns))
            case ast.Name():
                return self._compare(node, ast.Eq(), ast.Constant(True), columns)
            case ast.Compare(first, ops, rest):
                steps = zip([first, *rest], ops, rest, strict=False)
                return reduce(pc.and_, (self._compare(*step, columns) for step in steps))
        raise ValueError(node)

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, columns: Columns) -> pa.Array:
        if isinstance(right, ast.Name):
            left, op, right = right, _MIRRORED.get(type(op), type(op))(), left
        given: Any = ast.literal_eval(right)
        values = list(given) if isinstance(given, tuple | list) and isinstance(op, ast.In | ast.NotIn) else [given]
        if not isinstance(left, ast.Name) or not all(isinstance(value, Value) for value in values):
            raise ValueError(left)
        name, test = self.names[int(left.id[1:])], _TESTS.get(type(op), pc.equal)
        passed = reduce(pc.or_, (_passes(name, columns(name, value), test, value) for value in values))
        return pc.invert(passed) if isinstance(op, _OPPOSITES) else passed


def _passes(name: str, column: pa.Array, test: Callable[..., pa.Array], value: Value) -> pa.Array:
    if pa.types.is_list(column.type):
        if value is None:
            return pc.equal(pc.list_value_length(column).fill_null(0), 0)
        rows = pc.list_parent_indices(column).filter(_passes(name, column.flatten(), test, value))
        return pc.is_in(pa.arange(0, len(column)), rows)
    if value is None:
        return column.is_null()
    try:
        if isinstance(value, str) and pa.types.is_timestamp(column.type):
            zone = "UTC" if re.search(r"(Z|:\d\d[+-]\d\d:?\d*)$", value) else None
            return test(column, pa.scalar(value).cast(pa.timestamp("ms", zone)).cast(column.type)).fill_null(False)
        return test(column, value).fill_null(False)
    except pa.ArrowException:
        raise KgrecError(
            f"The column '{name}' holds {column.type} values, which do not compare with {value!r}."
        ) from None
