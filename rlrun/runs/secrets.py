"""`secrets.json`: the passwords and tokens that were typed for a run or a sweep."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlrun.core.secrets import learn, typed_in
from rlrun.system.files import replacing

_NAME = "secrets.json"


def write_secrets(folder: Path, document: Any) -> None:
    """Adds those that a document refers to. Only the file's owner can read it."""
    if not (wanted := typed_in(document)) or wanted.items() <= (kept := _kept(folder)).items():
        return
    with replacing(folder / _NAME) as draft:
        draft.touch(0o600)
        draft.write_text(json.dumps(kept | wanted, indent=2) + "\n", encoding="utf-8")


def read_secrets(folder: Path) -> None:
    """Makes them known to this process. One that is missing is an error only where it is used."""
    learn(_kept(folder))


def _kept(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / _NAME).read_bytes()))
    return {}
