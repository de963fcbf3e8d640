"""Shows an error in a traced method at the user's own line, with the fix where one is known."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import get_annotations
from typing import Any

from rlrun.errors import ConfigError, at_line, is_users_file, summary
from rlrun.nn import ops
from rlrun.nn.graph import Tensor

_INSTEAD_OF_TORCH = {
    "detach": "Use ops.stop_gradient(x).",
    "backward": "Use self.optimizer.minimize(loss, lr).",
    "item": "Return the tensor, and the caller gets its value.",
    "gather": "Use ops.take(x, index).",
    "clamp": "Use ops.clip(x, low, high).",
}


@contextmanager
def at_the_users_line(function: Callable[..., Any]) -> Iterator[None]:
    """Turns an error into a `ConfigError` that quotes the innermost line outside rlrun and the
    libraries that it called, or else the first line of `function`."""
    try:
        yield
    except Exception as error:
        code = getattr(function, "func", function).__code__
        frames = traceback.extract_tb(error.__traceback__)
        lines = [(code.co_filename, code.co_firstlineno)]
        lines += [
            (frame.filename, frame.lineno or 0)
            for frame in frames
            if is_users_file(frame.filename) or frame.filename == code.co_filename
        ]
        text = summary(error).splitlines()[0]
        if not isinstance(error, ConfigError) and (fix := _fix(error)):
            text = f"{text.rstrip('.')}. {fix}"
        raise at_line(*lines[-1], text) from None


def _fix(error: Exception) -> str | None:
    if isinstance(error, AttributeError) and (fix := _fix_attribute(error.obj, error.name or "")):
        return fix
    if any(f"argument '{name}'" in str(error) for name in ("dim", "axis", "keepdim")):
        return "The ops take no axis: ops.mean covers all elements, and the others each row."
    return "A traced tensor works only with rlrun.nn.ops." if "Tensor" in str(error) else None


def _fix_attribute(owner: Any, name: str) -> str | None:
    if isinstance(owner, Tensor):
        return f"Use ops.{name}(x)." if name in ops.__all__ else _INSTEAD_OF_TORCH.get(name)
    if fields := getattr(type(owner), "_fields", None):
        fix = f"It has {', '.join(fields)}."
        if "discount" in fields:
            fix += " `discount` is 0 after a terminal state."
        return fix
    if name in get_annotations(type(owner)):
        return f"Put @dataclass(kw_only=True) above the class, and {name} in its YAML."
    return None
