"""The part of the user's source that a class or function can reach, read without running it.

Two runs whose reaches have one checksum ran the same code. Comments, docstrings and layout do not
count, nor does a definition that is never named, such as a callback in the env's file.
"""

import ast
import importlib.util
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from rlrun.errors import is_users_file

_EVERYTHING = "*"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_PLAIN_DECORATORS = ("dataclass", "cache", "lru_cache", "contextmanager", "jit", "njit")


class Reach(NamedTuple):
    """Some of the user's code."""

    checksum: str
    texts: dict[str, Path]  # its string literals, each with the folder of its file


# A notebook goes on with a module as it was imported, whatever has become of its file since.
_KNOWN: dict[tuple[int, str], tuple[object, Reach | None]] = {}


def reach_of(module: ModuleType, name: str) -> Reach | None:
    """None for rlrun's own code and for an installed package."""
    if (key := (id(module.__spec__ or module), name)) not in _KNOWN:
        walk = _Walk()
        walk.visit(Path(getattr(module, "__file__", None) or ""), name)
        _KNOWN[key] = module.__spec__ or module, walk.reach()
    return _KNOWN[key][1]


class _Walk:
    def __init__(self) -> None:
        self._statements: dict[Path, list[ast.stmt]] = {}
        self._taken: dict[Path, set[int]] = {}
        self._seen: set[tuple[Path, str]] = set()

    def visit(self, file: Path, name: str) -> None:
        """Takes what binds `name` in a file, and whatever else the file does as it is imported."""
        if (file, name) in self._seen or file.suffix != ".py" or not is_users_file(str(file)):
            return
        self._seen.add((file, name))
        if file not in self._statements:
            self._statements[file], self._taken[file] = _statements_of(file), set()
        for index, statement in enumerate(self._statements[file]):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._follow(file, statement, name)
                continue
            bound = _names_bound_by(statement)
            is_reached = not bound or name in (*bound, _EVERYTHING)
            if is_reached and index not in self._taken[file]:
                self._taken[file].add(index)
                self._visit_uses(file, statement)

    def reach(self) -> Reach | None:
        parts, texts = [], {}
        for file, taken in self._taken.items():
            statements = [self._statements[file][index] for index in sorted(taken)]
            parts.append("\n".join(map(ast.unparse, statements)))
            for node in (node for statement in statements for node in ast.walk(statement)):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    texts[node.value] = file.parent
        source = ascii(sorted(filter(None, parts))).encode()
        return Reach(f"{zlib.crc32(source):08x}", texts) if any(parts) else None

    def _visit_uses(self, file: Path, statement: ast.stmt) -> None:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                self.visit(file, _EVERYTHING if node.id == "globals" else node.id)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._follow(file, node, _EVERYTHING)

    def _follow(self, file: Path, statement: ast.Import | ast.ImportFrom, name: str) -> None:
        for alias in statement.names:
            bound = alias.asname or alias.name.partition(".")[0]
            if _EVERYTHING not in (name, bound) and name != bound:
                continue
            if isinstance(statement, ast.ImportFrom):
                module, level = statement.module or "", statement.level
                wanted = name if bound == _EVERYTHING else alias.name
                for found in _files_of(module, level, file):
                    self.visit(found, wanted)
                whole = _files_of(f"{module}.{alias.name}".lstrip("."), level, file)
            else:
                whole = _files_of(alias.name, 0, file)
            for found in whole:
                self.visit(found, _EVERYTHING)


def _statements_of(file: Path) -> list[ast.stmt]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # it is being edited, or is gone
        return []
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
            del node.body[0]
    return [
        each
        for each in tree.body
        if not (isinstance(each, ast.If) and ast.unparse(each.test) == "__name__ == '__main__'")
    ]


def _names_bound_by(statement: ast.stmt) -> list[str]:
    """Empty unless binding them is all that it does."""
    if isinstance(statement, _DEFINITIONS):
        called = (ast.unparse(each).partition("(")[0] for each in statement.decorator_list)
        may_register = any(each.rpartition(".")[2] not in _PLAIN_DECORATORS for each in called)
        return [] if may_register else [statement.name]
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    names = [each.id for each in targets if isinstance(each, ast.Name)]
    return names if len(names) == len(targets) else []


def _files_of(module: str, level: int, importer: Path) -> Iterator[Path]:
    """The source of a module, found without importing it or its package."""
    parts = module.split(".") if module else []
    homes = list(importer.parents)[level - 1 : level] if level else []
    if not level:
        with suppress(ImportError, ValueError):
            if spec := importlib.util.find_spec(parts[0]):
                places = spec.submodule_search_locations or [spec.origin or ""]
                homes = [Path(each).parent for each in places]
    for home in homes:
        path = home.joinpath(*parts)
        yield from filter(Path.is_file, (Path(f"{path}.py"), path / "__init__.py"))
