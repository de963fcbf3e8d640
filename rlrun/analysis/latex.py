"""A comparison as a LaTeX table, which needs no package."""

import math
import unicodedata

from rlrun.analysis.comparing import Comparison
from rlrun.analysis.statistics import Estimate
from rlrun.core.text import visible

_SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r'\texttt{"}'},
    **{"-": "-{}", "`": "{}`", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}"},
    **{"\u2013": "--", "\u2014": "---", "\u00d7": r"$\times$", "±": r"$\pm$"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_GREEK_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"  # the others look Latin


def escaped(text: str) -> str:
    """In ASCII alone. A character that plain LaTeX lacks is spelled by its code point."""
    return "".join(map(_character, unicodedata.normalize("NFC", visible(text))))


def as_latex(comparison: Comparison) -> str:
    """A `tabular` to put inside a `table`: each env's groups, and then any aggregates."""
    blocks = [
        (task.name, [(group.label, len(group.runs), group.iqm) for group in task.groups])
        for task in comparison.tasks
    ]
    if comparison.aggregates:
        rows = [(each.label, each.n_runs, each.estimates["iqm"]) for each in comparison.aggregates]
        blocks.append(("All envs, normalised", rows))
    lines = [f"% Score: {escaped(str(comparison.measure))}.", r"\begin{tabular}{lrrc}", r"\hline"]
    lines.append(r"Method & Runs & IQM & 95\% interval \\")
    for title, rows in blocks:
        lines += [r"\hline", rf"\multicolumn{{4}}{{l}}{{\textit{{{escaped(title)}}}}} \\"]
        digits = _decimals([estimate for *_, estimate in rows])
        for label, count, (value, low, high) in rows:
            interval = "--" if low is None else rf"$[{low:.{digits}f},\ {high:.{digits}f}]$"
            lines.append(rf"{{{escaped(label)}}} & {count} & ${value:.{digits}f}$ & {interval} \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def _decimals(estimates: list[Estimate]) -> int:
    """Enough for three digits of the smallest, and for no more than five of the largest."""
    sizes = [math.floor(math.log10(abs(each.value))) for each in estimates if each.value] or [0]
    return max(0, min(2 - min(sizes), 4 - max(sizes)))


def _character(character: str) -> str:
    if character in _SPECIAL or character.isascii():
        return _SPECIAL.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    letter = unicodedata.name(character, "").rpartition(" ")[2].replace("LAMDA", "LAMBDA")
    if "\u03b1" <= character <= "\u03c9" and letter != "OMICRON":
        return f"$\\{letter.lower()}$"
    if "\u0391" <= character <= "\u03a9" and letter.title() in _GREEK_CAPITALS.split():
        return f"$\\{letter.title()}$"
    return f"[U+{ord(character):04X}]"
