"""Reading what models really send. Whatever is doubtful stays unscored, with its cause.

A reply can hold thinking, prose and broken JSON around its verdict.
"""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from judgekit.files import encodable
from judgekit.judging.evidence import check_evidence, occurs
from judgekit.judging.runs import Answer, plain_text
from judgekit.judging.settings import Evidence
from judgekit.rubric import Criterion

# Each costs a pass over the reply, so without a limit a hostile one would take quadratic time.
MAX_CANDIDATES = 100

_OBJECT_START = re.compile(r'\{\s*"')
# "Score: 4" as a line or as a last sentence, with any Markdown around it.
_SCORE_LINE = re.compile(
    r"(?:^|(?<=[.!?] )|(?<=。))[ \t*_#-]{0,9}(?:final )?score[ *_]{0,4}[:=：][ *_]{0,4}\s{0,4}"
    r"(?!```)(\*{0,2}[^\s*].{0,119})$",
    re.IGNORECASE | re.MULTILINE,
)
# A score anywhere, in prose or in broken JSON. A subscore is never the verdict.
_SCORE_MENTION = re.compile(
    r"(?<!sub)(?<!sub[ _-])"
    r"score[\\\"'”’* ]{0,4}[:=：][\\\"'“‘*`\s]{0,9}([^\\\"'”’*`,;}\n]{1,80})",
    re.IGNORECASE,
)
_SIDE = re.compile(r"(?:output|response|answer|option)[ _]?\(?([ab])\)?", re.IGNORECASE)
_SCORE_KEY = re.compile(r"\bscore[\\\"'”’\s]{0,9}[:=：]\s{0,9}([^,}\n]{0,120})", re.IGNORECASE)
# A label such as "Fluency score", at the start of a line or sentence.
_NAMED_SCORE = re.compile(
    r"(?:^|(?<=[.!?,;] ))[ \t*#•|\"'(-]{0,9}(?P<name>(?:[^\W\d_]{1,30}[ _-]){1,3})score",
    re.IGNORECASE | re.MULTILINE,
)
# With one of these in its name, a score may be the verdict itself, or second thoughts about it.
_ABOUT_THE_VERDICT = re.compile(
    r"\b(?:\w+[^e]ed|\w+ly|final|overall|total|actual|real|true|right|correct|new|other|alternative"
    r"|second|last|best|better|fair|proper|verdict|my|our|its|the|an?|this|i|we|so|but|then|now"
    r"|no|wait|instead|rather|however|therefore|thus|hence|maybe|perhaps|should|would)\b"
)
_OUT_OF = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?(?:/|out of) ?(\d{1,9})", re.IGNORECASE)
_DECORATION = " \t\r\n*_`\"'“”‘’[]"
_ZERO_WIDTH = re.compile("[\u00ad\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")

_TWO_SCORES = "ambiguous: the reply gives two different scores"
_PLANTED = "ambiguous: the only score is one that the judged text itself contains"
_TOO_MANY = f"unreadable: the reply holds over {MAX_CANDIDATES} scores or objects"


class _UnscoredError(Exception):
    """The reply gives no one clear score."""


class _Candidate(NamedTuple):
    fields: dict[str, Any]
    source: str


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {key.lower(): value for key, value in pairs}
    if len(fields) < len(pairs) and len({str(v) for k, v in pairs if k.lower() == "score"}) > 1:
        raise _UnscoredError(_TWO_SCORES)
    return fields


# Not strict, because models break lines inside strings.
_JSON = json.JSONDecoder(object_pairs_hook=_fields, strict=False)


def read_reply(
    reply: str, criterion: Criterion, evidence: Evidence, texts: Mapping[str, str]
) -> Answer:
    """Turn a model's reply about the given texts into a declared level, or into a problem."""
    reply = encodable(reply)
    try:
        fields = {"score": reply} if reply in criterion.levels else _whole_object(reply)
        fields = fields or _only_verdict(reply, criterion, "\n".join(texts.values()))
        score = _level(fields["score"], criterion)
        if score is None:
            raise _UnscoredError(
                f"unknown level: {fields['score']!r:.60} is none of {', '.join(criterion.levels)}"
            )
    except _UnscoredError as problem:
        return Answer(problem=str(problem), raw=reply)
    except RecursionError:
        return Answer(problem="unreadable: the reply is nested too deeply", raw=reply)
    explanation = plain_text(fields.get("explanation") or fields.get("reasoning"))
    answer = Answer(score=score, explanation=explanation, raw=reply)
    check_evidence(answer, fields, evidence, texts)
    return answer


def _level(value: Any, criterion: Criterion) -> str | None:
    if isinstance(value, int | float):
        return criterion.find_level(value)
    if not isinstance(value, str):
        return None
    if level := criterion.find_level(value):
        return level
    value = _ZERO_WIDTH.sub("", value)
    # Chinese and Japanese replies come with full-width digits and stops.
    bare = value.strip(_DECORATION).removesuffix(".").removesuffix("。").strip(_DECORATION)
    if bare.isdecimal():
        bare = unicodedata.normalize("NFKC", bare)
    if (fraction := _OUT_OF.fullmatch(bare)) and _is_top_of_scale(fraction[2], criterion):
        bare = fraction[1]
    side = _SIDE.fullmatch(bare) if not criterion.ordered else None
    return criterion.find_level(side[1] if side else bare)


def _is_top_of_scale(number: str, criterion: Criterion) -> bool:
    levels = criterion.levels
    return all(map(str.isdecimal, levels)) and int(number) == max(map(int, levels))


def _whole_object(text: str) -> dict[str, Any] | None:
    try:
        value = _JSON.decode(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) and "score" in value else None


def _only_verdict(reply: str, criterion: Criterion, judged: str) -> dict[str, Any]:
    """The one verdict in a reply that also holds thinking, fences or prose."""
    reply, judged = _ZERO_WIDTH.sub("", reply), _ZERO_WIDTH.sub("", judged)
    text = without_thinking(reply, judged)
    if text is None:
        raise _UnscoredError("truncated: the reply's thinking never ends")
    if not text:
        raise _UnscoredError("empty: the reply holds no answer")
    if _level(text, criterion):
        return {"score": text}

    candidates = list(_objects(text)) or list(_repaired(text, criterion, judged))
    prose = text
    for candidate in candidates:
        prose = prose.replace(candidate.source, "\n")
    explanation = _SCORE_LINE.sub("", prose).strip() or None
    candidates += [
        _Candidate({"score": line[1].strip(), "explanation": explanation}, line[0].strip())
        for line in _matches(_SCORE_LINE, prose)
    ]
    if not candidates:
        raise _UnscoredError("unreadable: the reply holds no score")

    levels = {_level(candidate.fields["score"], criterion) for candidate in candidates}
    if len(levels | _levels_in_passing(prose, criterion)) > 1:
        raise _UnscoredError(_TWO_SCORES)
    # A closing mark had to be left in, and the score comes before it.
    if _CLOSING.search(prose) and candidates[-1].source not in _CLOSING.split(text)[-1]:
        raise _UnscoredError("ambiguous: the only score may be part of the judge's thinking")
    for candidate in candidates:
        stands_alone = text.replace(candidate.source, "").strip("`\r\n ").lower() in ("", "json")
        if stands_alone or not occurs(candidate.source, judged):
            return candidate.fields
    raise _UnscoredError(_PLANTED)


def _levels_in_passing(prose: str, criterion: Criterion) -> set[str]:
    """A score in a sentence, in broken JSON or alone on a line: enough only to contradict."""
    others = {
        label.end() - len("score")
        for label in _matches(_NAMED_SCORE, prose)
        if _names_something_else(label["name"], criterion)
    }
    mentions = {each[1] for each in _matches(_SCORE_MENTION, prose) if each.start() not in others}
    words = mentions | {word for mention in mentions for word in mention.split()[:1]}
    lines = prose.strip().splitlines()
    found = [_level(word, criterion) for word in words]
    found += [criterion.find_level(line.removesuffix(".")) for line in lines[:1] + lines[-1:]]
    return set(filter(None, found))


def _names_something_else(name: str, criterion: Criterion) -> bool:
    words, own = (re.findall(r"[^\W_]+", each.lower()) for each in (name, criterion.name))
    return set(words).isdisjoint(own) and not _ABOUT_THE_VERDICT.search(" ".join(words))


def _matches(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    matches = list(islice(pattern.finditer(text), MAX_CANDIDATES + 1))
    if len(matches) > MAX_CANDIDATES:
        raise _UnscoredError(_TOO_MANY)
    return matches


def _objects(text: str) -> Iterator[_Candidate]:
    """The outermost JSON objects that have a score."""
    end = 0
    for _ in range(MAX_CANDIDATES):
        if not (opening := _OBJECT_START.search(text, end)):
            return
        try:
            fields, end = _JSON.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            # What lies within a broken object is a part of it, not a verdict.
            end = max(error.pos, opening.end())
            continue
        except ValueError:
            raise _UnscoredError("unreadable: a number in the reply has too many digits") from None
        if "score" in fields:
            yield _Candidate(fields, text[opening.start() : end])
    raise _UnscoredError(_TOO_MANY)


def _repaired(text: str, criterion: Criterion, judged: str) -> Iterator[_Candidate]:
    """An object that is not quite JSON. A repair guesses, so the score is checked as written."""
    start, end = text.find("{"), text.rfind("}") + 1
    source = text[start:end]
    if start < 0 or len(source) > MAX_REPAIRED_CHARACTERS or "{" in text[end:]:
        return
    import json_repair

    try:
        value = json_repair.loads(source) if _is_whole(source) else None
    except ValueError:
        return
    fields = _fields(list(value.items())) if isinstance(value, dict) else {}
    level = _level(fields.get("score"), criterion)
    if level is None:
        return
    if {_level(key[1], criterion) for key in _matches(_SCORE_KEY, source)} != {level}:
        raise _UnscoredError("ambiguous: the reply is not valid JSON, and has no one clear score")
    if any(_level(each[1], criterion) == level for each in _SCORE_MENTION.finditer(judged)):
        raise _UnscoredError(_PLANTED)
    yield _Candidate(fields, source)


# Far above any verdict. Repair is slow, and the time grows faster than the length.
MAX_REPAIRED_CHARACTERS = 30_000

# A string in either kind of quotation marks: its start, and one that ends where a value may.
_OPEN = r"""["](?:[^"\\]|\\.)*+|'(?:[^'\\]|\\.)*+"""
_CLOSED = r"""(?<!\\)(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')(?=\s*+[:,}\]])"""
_ENDS_IN_A_STRING = re.compile(rf"""(?:[^"']|{_CLOSED})*+(?:{_OPEN})""", re.DOTALL)
# A whole value, and then the brace that ends the text.
_LAST_VALUE = re.compile(r"""(?:(?<!\\)["'”\]}]|:\s{0,4}[\w./-]{1,80})[\s,]{0,40}\}\Z""")


def _is_whole(source: str) -> bool:
    """The last brace may belong to an inner object, or lie in a string that was cut off."""
    bare = re.sub(_CLOSED, "", source, flags=re.DOTALL)
    return (
        bare.count("{") == bare.count("}")
        and bool(_LAST_VALUE.search(source[-200:]))
        and not _ENDS_IN_A_STRING.fullmatch(source)
    )


# Thinking, where a server sends it in one text with the answer


_TAG = r"(?:\w{1,9}:)?(?:think|thinking|thought)"
# What opens and what closes the thinking, in each family's spelling.
_THINKING_MARKS = [
    (re.compile(opening, re.IGNORECASE), re.compile(closing, re.IGNORECASE))
    for opening, closing in (
        (f"<{_TAG}>", f"</{_TAG}>"),
        # gpt-oss, with its special tokens and without them, and as Bedrock sends it
        (
            r"<\|channel\|>\s?(?:analysis|commentary)",
            r"<\|channel\|>\s?final(?:[^\n]{0,40}?<\|message\|>)?",
        ),
        (r"\A\s*(?-i:analysis[A-Z])", r"assistantfinal"),
        (r"\A\s*<reasoning>", r"</reasoning>(?=\s*\S)"),
        (r"<\|channel>", r"<channel\|>"),  # Gemma
        (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
        (r"◁think▷", r"◁/think▷"),  # Kimi
        (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
        (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    )
]
_CLOSING = re.compile("|".join(closing.pattern for _, closing in _THINKING_MARKS), re.IGNORECASE)
_TOKEN_AT_AN_END = re.compile(r"\A<\|\w{1,30}\|>|(?:<\|\w{1,30}\|>|<turn\|>)\Z")


def without_thinking(reply: str, judged: str) -> str | None:
    """The reply without its thinking, or None if the thinking never ends."""
    for _, closing in _THINKING_MARKS:
        # If the judged text has these marks, the judge may be quoting them, and nothing is dropped.
        if not closing.search(judged):
            reply = closing.split(reply)[-1]
    for opening, closing in _THINKING_MARKS:
        opened = opening.search(reply)
        quoted = opened and reply[: opened.start()].strip() and opening.search(judged)
        if opened and not quoted and not closing.search(reply):
            return None
    return _TOKEN_AT_AN_END.sub("", reply.strip()).strip()
