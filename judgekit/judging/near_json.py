"""Finding an object that is not quite JSON, and is whole, for json_repair to mend."""

import re
from typing import Any

# Far above any verdict. Repair is slow, and the time grows faster than the length.
MAX_CHARACTERS = 30_000

_OPEN = r"""["](?:[^"\\]|\\.)*+|'(?:[^'\\]|\\.)*+"""
_CLOSED = r"""(?<!\\)(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')(?=\s*+[:,}\]])"""
_ENDS_IN_A_STRING = re.compile(rf"""(?:[^"']|{_CLOSED})*+(?:{_OPEN})""", re.DOTALL)
_LAST_VALUE = re.compile(r"""(?:(?<!\\)["'”\]}]|:\s{0,4}[\w./-]{1,80})[\s,]{0,40}\}\Z""")


def repaired_object(text: str) -> tuple[dict[str, Any], str] | None:
    """The object in a text, and its spelling there. One that was cut off is not completed."""
    start, end = text.find("{"), text.rfind("}") + 1
    source = text[start:end]
    if start < 0 or len(source) > MAX_CHARACTERS or "{" in text[end:] or not _is_whole(source):
        return None
    import json_repair

    try:
        value = json_repair.loads(source)
    except ValueError:
        return None
    return (value, source) if isinstance(value, dict) else None


def _is_whole(source: str) -> bool:
    """The last brace may belong to an inner object, or lie in a string that was cut off."""
    bare = re.sub(_CLOSED, "", source, flags=re.DOTALL)
    return (
        bare.count("{") == bare.count("}")
        and bool(_LAST_VALUE.search(source[-200:]))
        and not _ENDS_IN_A_STRING.fullmatch(source)
    )
