"""A progress bar in a Jupyter notebook. It is plain HTML, so it needs no widgets."""

import html
import time

from IPython.display import display

_SECONDS_BETWEEN_UPDATES = 0.2


class NotebookBar:
    """One output of the cell, which each update replaces."""

    def __init__(self, step: int, total: int) -> None:
        self._step, self._total, self._text = step, total, ""
        self._first_step, self._began = step, time.monotonic()
        self._shown_at = self._began
        self._handle = display(self._bundle(), raw=True, display_id=True)

    def update(self, step: int, text: str) -> None:
        self._step, self._text = step, text
        if time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_UPDATES:
            self.show()

    def show(self) -> None:
        self._shown_at = time.monotonic()
        self._handle.update(self._bundle(), raw=True)

    def _bundle(self) -> dict[str, str]:
        line = f"step {self._step:,}/{self._total:,}"
        if self._first_step < self._step < self._total:
            pace = (self._shown_at - self._began) / (self._step - self._first_step)
            line += f"  ETA {pace * (self._total - self._step):,.0f} s"
        line += f"  {self._text}"
        bar = f'<progress value="{self._step}" max="{self._total}"></progress>'
        text = f'<code style="white-space: pre-wrap">{html.escape(line)}</code>'
        return {"text/plain": line, "text/html": f"{bar} {text}"}
