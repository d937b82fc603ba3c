"""Lists of passages that were written into a table's cell, by pandas or as JSON."""

import ast
import json
import re
import warnings

from judgekit.cases import SOURCE_FIELDS, TEXT_FIELDS, Case, as_text

_STRING = r"""(?:'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+")"""
# numpy puts no commas between the items.
_LIST = re.compile(rf"\s*\[\s*+(?:{_STRING}\s*+,?\s*+)*+\]\s*")


def is_list(cell: object) -> bool:
    return isinstance(cell, str) and _LIST.fullmatch(cell) is not None


def unpacked(cell: str) -> str:
    """A list of texts as paragraphs, as it is read from a JSON file. Other cells stay the same."""
    if not is_list(cell):
        return cell
    try:
        return str(as_text(json.loads(cell)))
    except ValueError:
        pass
    try:
        # Python only warns of an unknown escape, which shows that it did not write this.
        with warnings.catch_warnings(action="error"):
            return str(as_text([ast.literal_eval(item) for item in re.findall(_STRING, cell)]))
    except (SyntaxError, ValueError):
        return cell


def unpacked_texts(case: Case) -> tuple[str, ...]:
    """The same for two readings of a row, whether or not its lists were kept as they were spelled.

    Sets hold both, and a stored case never changes.
    """
    texts = {field: getattr(case, field) or "" for field in TEXT_FIELDS}
    return tuple(unpacked(text) if f in SOURCE_FIELDS else text for f, text in texts.items())
