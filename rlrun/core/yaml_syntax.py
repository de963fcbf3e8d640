"""Says where a YAML file's syntax is wrong, and what people usually typed to make it so."""

from pathlib import Path

import yaml


def syntax_message(error: yaml.MarkedYAMLError, text: str, path: Path) -> str:
    """An error message that names the file and the line."""
    line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    message = f"Cannot read {path}{line}: {error.problem}."
    if "\\t" in str(error.problem):
        message += " Indent with spaces, not tabs."
    if "\xa0" in text:
        message += " It has no-break spaces; retype them."
    return message
