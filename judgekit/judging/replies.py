"""Reading what models really send. Whatever is doubtful stays unscored, with its cause."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from judgekit.judging.evidence import check_evidence, occurs, plain_text
from judgekit.judging.settings import Evidence
from judgekit.judging.verdicts import Answer
from judgekit.rubric import PAIR_LEVELS, Criterion

MAX_OBJECTS = 200

_OBJECT_START = re.compile(r'\{\s*"')
_SCORE_LINE = re.compile(
    r"(?:^|(?<=[.!?] ))[ \t*_#-]{0,9}(?:final )?score[ *_]{0,4}[:=](.{1,120})$",
    re.IGNORECASE | re.MULTILINE,
)
_SCORE_MENTION = re.compile(
    r"score[\\\"'”’* ]{0,4}[:=][\\\"'“‘*`\s]{0,9}([^\\\"'”’*`,;}\n]{1,80})", re.IGNORECASE
)
_THINK_START = re.compile(r"<think(?:ing)?>", re.IGNORECASE)
_THINK_END = re.compile(r"</think(?:ing)?>", re.IGNORECASE)
_SIDE = re.compile(r"(?:output|response|answer|option)[ _]?\(?([ab])\)?", re.IGNORECASE)
_DECORATION = " \t\r\n*_`\"'“”‘’[]"


class _UnscoredError(Exception):
    """The reply gives no one clear score."""


class _Candidate(NamedTuple):
    fields: dict[str, Any]
    source: str


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {key.lower(): value for key, value in pairs}
    if len(fields) < len(pairs) and len({str(v) for k, v in pairs if k.lower() == "score"}) > 1:
        raise _UnscoredError("ambiguous: the reply gives two different scores")
    return fields


# Not strict, because models break lines inside strings.
_JSON = json.JSONDecoder(object_pairs_hook=_fields, strict=False)


def read_reply(
    reply: str, criterion: Criterion, evidence: Evidence, texts: Mapping[str, str]
) -> Answer:
    """Turn a model's reply about the given texts into a declared level, or into a problem."""
    try:
        fields = _whole_object(reply) or _only_verdict(reply, criterion, "\n".join(texts.values()))
        score = _level(fields["score"], criterion)
        if score is None:
            raise _UnscoredError(
                f"unknown level: {fields['score']!r:.60} is none of {', '.join(criterion.levels)}"
            )
    except _UnscoredError as problem:
        return Answer(problem=plain_text(str(problem)), raw=reply)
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
    bare = value.strip(_DECORATION).removesuffix(".").strip(_DECORATION)
    side = _SIDE.fullmatch(bare) if criterion.levels == PAIR_LEVELS else None
    return criterion.find_level(side[1] if side else bare)


def _whole_object(text: str) -> dict[str, Any] | None:
    try:
        value = _JSON.decode(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) and "score" in value else None


def _only_verdict(reply: str, criterion: Criterion, judged: str) -> dict[str, Any]:
    """The one verdict in a reply that also holds thinking, fences or prose."""
    text = _after_thinking(reply, judged)
    if not text:
        raise _UnscoredError("empty: the reply holds no answer")
    if _level(text, criterion):
        return {"score": text}

    candidates = list(_objects(text)) or list(_repaired(text))
    prose = text
    for candidate in candidates:
        prose = prose.replace(candidate.source, "\n")
    explanation = _SCORE_LINE.sub("", prose).strip() or None
    candidates += [
        _Candidate({"score": line[1].strip(), "explanation": explanation}, line[0].strip())
        for line in _SCORE_LINE.finditer(prose)
    ]
    if not candidates:
        raise _UnscoredError("unreadable: the reply holds no score")

    # A score in passing, or in broken JSON, is too doubtful to count but enough to contradict.
    levels = {_level(candidate.fields["score"], criterion) for candidate in candidates}
    for mention in _SCORE_MENTION.findall(prose):
        levels.update(filter(None, (_level(w, criterion) for w in (mention, *mention.split()[:1]))))
    if len(levels) > 1:
        raise _UnscoredError("ambiguous: the reply gives two different scores")
    for candidate in candidates[:MAX_OBJECTS]:
        stands_alone = not text.replace(candidate.source, "").replace("json", "").strip("`\n ")
        if stands_alone or not occurs(candidate.source, judged):
            return candidate.fields
    raise _UnscoredError("ambiguous: the only score is one that the judged text itself contains")


def _after_thinking(reply: str, judged: str) -> str:
    # If the judged text has these tags, the judge may be quoting them, and nothing is dropped.
    if not _THINK_END.search(judged):
        reply = _THINK_END.split(reply)[-1]
    opened = _THINK_START.search(reply)
    quoted = opened and reply[: opened.start()].strip() and _THINK_START.search(judged)
    if opened and not quoted and not _THINK_END.search(reply):
        raise _UnscoredError("truncated: the reply's thinking never ends")
    return reply.strip()


def _objects(text: str) -> Iterator[_Candidate]:
    starts = [match.start() for match in islice(_OBJECT_START.finditer(text), MAX_OBJECTS + 1)]
    if len(starts) > MAX_OBJECTS:
        raise _UnscoredError(f"unreadable: the reply holds over {MAX_OBJECTS} JSON objects")
    end = 0
    for start in starts:
        if start < end:
            continue
        try:
            fields, end = _JSON.raw_decode(text, start)
        except ValueError:
            continue
        if "score" in fields:
            yield _Candidate(fields, text[start:end])


def _repaired(text: str) -> Iterator[_Candidate]:
    """An object with typographic or single quotes for delimiters, or with a trailing comma."""
    source = text[text.find("{") : text.rfind("}") + 1]
    straight = re.sub(r"(?<=[{\[,:])\s{0,80}[“”]|[“”](?=\s{0,80}[:,}\]])", '"', source)
    fields = _whole_object(re.sub(r",\s{0,80}(?=[}\]])", "", straight))
    if fields is None and source.lower().count("score'") == 1:
        try:
            with warnings.catch_warnings(action="ignore"):
                fields = _whole_object(json.dumps(ast.literal_eval(source)))
        except (ValueError, SyntaxError, TypeError, MemoryError):
            return
    if fields:
        yield _Candidate(fields, source)
