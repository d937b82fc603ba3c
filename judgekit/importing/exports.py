"""Other tools' exports, recognised by their shape. What people said is kept apart from judges.

Every row is kept: one that crashed has an empty `output`, and its `error`. To read another tool,
write a function that gives an `Item` for each of its outputs, and add its shape to `_recognised`.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from judgekit.cases import as_text
from judgekit.conversations.reading import as_messages, holds_messages
from judgekit.conversations.shapes import is_messages, parsed
from judgekit.conversations.turns import one_line
from judgekit.errors import InputError
from judgekit.files import MAX_FILE_BYTES, digest, parse_json, reading
from judgekit.tables.table import (
    DataTable,
    TableSource,
    is_missing,
    json_table,
    read_json,
    read_table,
    source_path,
)

# The assertions of promptfoo whose value is the rubric. In others it is the expected answer.
_RUBRIC_ASSERTIONS = ("llm-rubric", "g-eval", "model-graded-closedqa", "search-rubric", "pi")
# Inspect's reasons for an edit that an operator made without reading the output.
_OPERATOR_EDITS = ("zeroed", "excluded")
_DEEPEVAL_LISTS = ("testCases", "conversationalTestCases")
_LABEL_STUDIO_SIDES = {"left": "a", "right": "b"}


class ToolScore(NamedTuple):
    """What a judge said, in its tool's own terms."""

    metric: str
    value: Any
    passed: bool | None = None
    explanation: str | None = None
    model: str | None = None
    problem: str | None = None
    threshold: float | None = None  # The value at which the tool's own verdict turns.


class Rating(NamedTuple):
    """What a person said."""

    criterion: str
    value: Any
    rater: str | None = None
    note: str | None = None


@dataclass
class Item:
    """One output. `fields` holds the case's own, over all that a column mapping may reach."""

    fields: dict[str, Any]
    scores: list[ToolScore] = field(default_factory=list)
    ratings: list[Rating] = field(default_factory=list)
    # Whether it made tool calls that only its `messages` hold.
    drops_calls: bool = False
    # How many of people's answers began as a judge's, and so are not among the `ratings`.
    prefilled: int = 0


@dataclass(frozen=True)
class Contents:
    """A file as a table. If a tool wrote it, there is one of `items` for each row."""

    table: DataTable
    tool: str | None = None
    items: Sequence[Item] = field(default=(), repr=False)

    @property
    def metrics(self) -> list[str]:
        """The names of an export's scores."""
        return list(dict.fromkeys(score.metric for item in self.items for score in item.scores))

    def only(self, row_indexes: Sequence[int]) -> "Contents":
        items = [self.items[index] for index in row_indexes] if self.tool else ()
        return Contents(self.table.only(row_indexes), self.tool, items)


def read_contents(source: TableSource, wanted: Sequence[str], encoding: str | None) -> Contents:
    """Read an export or a plain table. The `wanted` columns help to find a table's header."""
    path = source_path(source)
    if path is None or path.suffix.lower() not in (".json", ".eval"):
        return Contents(_with_roots(read_table(source, columns=wanted, encoding=encoding)))
    is_archive = path.suffix.lower() == ".eval"
    document = _unpack_inspect(path) if is_archive else read_json(path, encoding)
    if (found := _recognised(document)) is None:
        if any(is_messages(dig(document, name)) for name in wanted):
            document = [document]  # One conversation, and no wrapper around a table of messages.
        return Contents(_with_roots(json_table(document, path, wanted)))
    tool, outputs = found
    items: list[Item] = []
    try:
        for item in outputs:
            item.scores = [it._replace(metric=one_line(it.metric)) for it in item.scores]
            item.ratings = [it._replace(criterion=one_line(it.criterion)) for it in item.ratings]
            items.append(item)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}, item {len(items) + 1}: not laid out as {tool} does ({error!r}). "
            "Export it again, or save it as a table."
        ) from None
    table = DataTable(str(path), {n: item.fields for n, item in enumerate(items, 1)}, "item")
    return Contents(table, tool, items)


def _recognised(document: Any) -> tuple[str, Iterator[Item]] | None:
    """The tool that wrote a document, and its items."""
    match document:
        case {"results": {"results": [*_]}}:
            return "promptfoo", _promptfoo_items(document)
        case {"eval": {"task": _}}:
            return "Inspect", _inspect_items(document)
        case [{"data": {}, "annotations": [*_]} | {"data": {}, "predictions": [*_]}, *_]:
            return "Label Studio", map(_label_studio_item, document)
        case {"testRunData": run}:
            return _recognised(run)
        case {"cases": [{"entry": {}}, *_]} if not any(map(document.get, _DEEPEVAL_LISTS)):
            return "DeepEval", (_deepeval_item(each["entry"]) for each in document["cases"])
        case {"testCases": [*_]} | {"conversationalTestCases": [*_]}:
            tests = (test for key in _DEEPEVAL_LISTS for test in document.get(key) or ())
            return "DeepEval", map(_deepeval_item, tests)
    return None


def dig(value: Any, *keys: str) -> Any:
    """A nested value, or None if a level is missing: tools leave out what is null."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _item(fields: dict[str, Any], asked: Any, error: Any = None) -> Item:
    """An output, or a crash in its place. `asked` is what the system was given."""
    fields["error"] = None
    if error or fields["output"] is None:
        fields |= {
            "output": "",
            "messages": [*as_messages(asked or "", "user"), {"role": "assistant", "content": ""}],
            "error": as_text(error or "no output was recorded"),
        }
    keys = ("tool_calls", "toolsCalled", "tools_called")
    has_calls = any(dig(message, key) for message in fields["messages"] or () for key in keys)
    return Item(fields, drops_calls=has_calls)


def _as_one_text(messages: Any) -> Any:
    """Chat messages as one text. Anything else is returned as it is."""
    if not (isinstance(messages, list) and messages and all(dig(m, "role") for m in messages)):
        return messages
    if len(messages) == 1:
        return _words_of(messages[0])
    return "\n\n".join(f"{message['role']}: {_words_of(message)}" for message in messages)


def _words_of(message: Any) -> str:
    content = dig(message, "content")
    if isinstance(content, list):
        content = [part["text"] for part in content if dig(part, "text")]
    return str(as_text(content) or "")


# promptfoo: what `promptfoo eval -o results.json` writes.


def _promptfoo_items(document: Any) -> Iterator[Item]:
    rows = document["results"]["results"]
    default_grader = dig(document, "config", "defaultTest", "options", "provider")
    mixed = _names_of_several_rubrics(rows)
    for row in rows:
        variables, output = row.get("vars") or {}, dig(row, "response", "output")
        prompt = dig(row, "prompt", "raw")
        asked = parsed(prompt) if holds_messages(prompt) else prompt
        fields = {
            # A row's own id is new at each run, so the texts give the id.
            "id": None,
            "input": prompt,
            "context": variables.get("context"),
            "reference": variables.get("reference"),
            "output": output,
            "messages": [*as_messages(asked or "", "user"), *as_messages(output, "assistant")],
            "generator": _provider_model(row.get("provider")),
            "group": digest(sorted(variables.items())) if variables else None,
        }
        # A row's `error` also tells of a failed assertion, which is a verdict and no crash.
        error = dig(row, "response", "error") or (row.get("error") if output is None else None)
        item = _item(row | fields, asked, error)
        grader = dig(row, "testCase", "options", "provider") or default_grader
        for name, assertion, result in _assertions(row):
            if assertion.get("type") == "human":
                level = "pass" if result["pass"] else "fail"
                item.ratings.append(Rating("human", level, note=result.get("comment")))
                continue
            if (rubric := _rubric(assertion)) and assertion["type"] in mixed:
                name = f"{assertion['type']}: {rubric[:40]} ({digest(rubric)[:4]})"
            reason, failed = result.get("reason"), dig(result, "metadata", "graderError")
            model = _provider_model(assertion.get("provider") or grader)
            problem = (reason or "the grader failed") if failed else None
            item.scores.append(
                ToolScore(name, result.get("score"), result.get("pass"), reason, model, problem)
            )
        yield item


def _assertions(row: Any) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """The name, assertion and result of each of a row's checks, also those inside a set.

    A rating in the viewer overwrites the row's overall result, so only its components count.
    """
    uses: Counter[str] = Counter()
    waiting = list(dig(row, "gradingResult", "componentResults") or ())
    while waiting:
        result = waiting.pop(0)
        assertion = result.get("assertion") or dig(result, "metadata", "assertionSet") or {}
        if assertion.get("type") in (None, "assert-set"):
            # Some versions list a set's members a second time, right after it.
            members = result.get("componentResults") or []
            waiting[:0] = [] if waiting[: len(members)] == members else members
        if name := assertion.get("metric") or assertion.get("type"):
            uses[name] += 1
            yield (name if uses[name] == 1 else f"{name}-{uses[name]}"), assertion, result


def _rubric(assertion: dict[str, Any]) -> str | None:
    """What a model was asked to check, unless the user gave the check a name."""
    is_unnamed = assertion.get("type") in _RUBRIC_ASSERTIONS and not assertion.get("metric")
    return one_line(as_text(assertion.get("value")) or "") if is_unnamed else None


def _names_of_several_rubrics(rows: list[Any]) -> set[str]:
    """The types of assertion whose place in a row does not tell which rubric is meant."""
    rubrics = defaultdict(set)
    for row in rows:
        for name, assertion, _ in _assertions(row):
            if rubric := _rubric(assertion):
                rubrics[assertion["type"], name].add(rubric)
    return {kind for (kind, _), found in rubrics.items() if len(found) > 1}


def _provider_model(provider: Any) -> str | None:
    """A provider is given by its id, as an object, or as one of those per kind of call."""
    if isinstance(provider, dict):
        inner = provider.get("id") or provider.get("modelName") or provider.get("text")
        return _provider_model(inner)
    return provider if isinstance(provider, str) else None


# Inspect: a log as .json or .eval.


def _unpack_inspect(path: Path) -> dict[str, Any]:
    """An .eval archive as the JSON log that says the same."""
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    with reading(path), path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                    raise InputError(f"{path}: unpacks to more than the limit of 2 GB.")

                def member(name: str) -> Any:
                    return parse_json(archive.read(name).decode(), path / name)

                # An edited sample is appended under its old name, and the last one counts.
                names = dict.fromkeys(archive.namelist())
                header = member("header.json" if "header.json" in names else "_journal/start.json")
                logged = (name for name in names if name.startswith("samples/"))
                samples = [member(name) for name in logged if name.endswith(".json")]
                return {"status": "started", **header, "samples": samples}
        except InputError:
            raise
        except Exception:  # Each kind of compression has errors of its own.
            raise InputError(f"{path}: not a whole Inspect log. Copy or write it again.") from None


def _inspect_items(document: Any) -> Iterator[Item]:
    task = document["eval"]
    samples = [*(document.get("samples") or []), *_unreached_samples(document)]
    has_epochs = any(sample.get("epoch", 1) > 1 for sample in samples)
    for stored in samples:
        # The events are most of a log, and none of a case.
        sample = _resolved(stored | {"events": None}, stored.get("attachments") or {})
        epoch, asked = sample.get("epoch", 1), sample.get("input")
        reply = next((each["message"] for each in dig(sample, "output", "choices") or ()), None)
        output = dig(sample, "output", "completion") or (reply and _words_of(reply))
        answer = reply or {"role": "assistant", "content": output}
        fields = {
            "id": sample["id"] if epoch == 1 else f"{sample['id']}#{epoch}",
            "input": _as_one_text(asked),
            "reference": sample.get("target") or None,
            "output": output,
            # A log may be saved without its messages.
            "messages": sample.get("messages") or [*as_messages(asked or "", "user"), answer],
            "generator": task.get("model"),
            "group": sample["id"] if has_epochs else None,
        }
        error = dig(sample, "error", "message") or sample.get("error")
        item = _item(sample | fields, asked, error)
        for scorer, score in (sample.get("scores") or {}).items():
            _add_score(item, scorer, score, _grader(task, scorer, score))
        yield item


def _unreached_samples(document: Any) -> Iterator[dict[str, Any]]:
    """A run that broke off lacks samples that it was to have, and those count as crashed."""
    if document.get("status", "success") == "success":
        return
    logged = {(each["id"], each.get("epoch", 1)) for each in document.get("samples") or ()}
    for epoch in range(1, (dig(document, "eval", "config", "epochs") or 1) + 1):
        for name in dig(document, "eval", "dataset", "sample_ids") or ():
            if (name, epoch) not in logged:
                yield {"id": name, "epoch": epoch, "error": "the run ended before this sample"}


def _add_score(item: Item, scorer: str, score: dict[str, Any], model: str | None) -> None:
    """A person's edit replaces the value, and moves the judge's to the head of the history."""
    history = score.get("history") or [score]
    if not history[0].get("provenance"):
        explanation = history[0].get("explanation")
        for metric, value in _by_metric(scorer, history[0].get("value")).items():
            item.scores.append(ToolScore(metric, value, explanation=explanation, model=model))
    edits = {
        dig(edit, "provenance", "author"): edit
        for edit in history
        if edit.get("provenance")
        and edit.get("value", "UNCHANGED") != "UNCHANGED"
        and edit.get("reason") not in _OPERATOR_EDITS
    }
    for author, edit in edits.items():
        for metric, value in _by_metric(scorer, edit["value"]).items():
            item.ratings.append(Rating(metric, value, author, dig(edit, "provenance", "reason")))


def _by_metric(scorer: str, value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        return {f"{scorer}.{key}": part for key, part in value.items()}
    return {scorer: value}


def _grader(task: dict[str, Any], scorer: str, score: dict[str, Any]) -> str | None:
    grading = dig(score, "metadata", "grading")
    options = (each.get("options") for each in task.get("scorers") or () if each["name"] == scorer)
    candidates = [
        dig(grading[-1], "model") if isinstance(grading, list) and grading else None,
        dig(next(options, None), "model"),
        dig(task, "model_roles", "grader", "model"),
        task.get("model") if grading else None,
    ]
    return next((model for model in candidates if isinstance(model, str)), None)


def _resolved(value: Any, attachments: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(inner, attachments) for key, inner in value.items()}
    if isinstance(value, list):
        return [_resolved(inner, attachments) for inner in value]
    if isinstance(value, str) and value.startswith("attachment://"):
        return attachments.get(value.removeprefix("attachment://"), value)
    return value


# DeepEval: a test run.


def _deepeval_item(test: dict[str, Any]) -> Item:
    # Before version 3, a conversation was a list of test cases.
    exchanges = [message for each in test.get("testCases") or () for message in _exchange(each)]
    if turns := test.get("turns") or exchanges:
        # The judge graded the whole conversation, so that is the output.
        fields = {
            "input": test.get("scenario"),
            "reference": test.get("expectedOutcome"),
            "output": _as_one_text(turns),
            "messages": [message for turn in turns for message in _with_context(turn)],
        }
    else:
        retrieved, given = test.get("retrievalContext") or [], test.get("context") or []
        fields = {
            "context": [*retrieved, *(each for each in given if each not in retrieved)] or None,
            "reference": test.get("expectedOutput"),
            "output": test.get("actualOutput"),
            "messages": _exchange(test),
        }
    # A test's name is by default its position, so the texts give the id.
    item = _item(test | fields | {"id": None}, test.get("input"))
    # Before version 1, the list and each metric's name had other keys.
    for metric in test.get("metricsData") or test.get("metricsMetadata") or ():
        item.scores.append(_metric_score(metric.get("metric") or metric["name"], metric))
    if expectations := test.get("expectationsData"):
        item.scores.append(_metric_score("Expectations", expectations))
    item.scores += _classifications(test.get("classifications") or [])
    return item


def _exchange(test: dict[str, Any]) -> list[dict[str, Any]]:
    reply = {"content": test.get("actualOutput"), "toolsCalled": test.get("toolsCalled")}
    return [{"role": "user", "content": test.get("input")}, {"role": "assistant", **reply}]


def _with_context(turn: Any) -> Iterator[Any]:
    """What was retrieved for a turn comes before it, as a result that answers no call."""
    if found := dig(turn, "retrievalContext") or dig(turn, "retrieval_context"):
        yield {"role": "tool", "name": "retrieval", "tool_call_id": "", "content": as_text(found)}
    yield turn


def _metric_score(name: str, result: dict[str, Any]) -> ToolScore:
    return ToolScore(
        name,
        result.get("score"),
        passed=result.get("success"),
        explanation=result.get("reason"),
        model=result.get("evaluationModel"),
        problem=result.get("error"),
        threshold=result.get("threshold"),
    )


def _classifications(entries: list[dict[str, Any]]) -> Iterator[ToolScore]:
    """A classifier has an entry for each label that it gave, and the first records its call."""
    by_name = defaultdict(list)
    for entry in entries:
        by_name[entry["name"]].append(entry)
    for name, given in by_name.items():
        labels = ", ".join(sorted(filter(None, (entry.get("label") for entry in given))))
        # Its `success` says that the label was the expected one, not that the output is good.
        yield _metric_score(name, given[0])._replace(value=labels or None, passed=None)


# Label Studio: the full JSON export.


def _label_studio_item(task: dict[str, Any]) -> Item:
    item = Item({"data": task["data"], "meta": task.get("meta"), "id": task["id"]} | task["data"])
    latest: dict[tuple[str | None, str], Rating] = {}
    given = (each for each in task.get("annotations", ()) if not each.get("was_cancelled"))
    for annotation in sorted(given, key=lambda each: each.get("updated_at") or ""):
        if _is_prefilled(annotation):
            item.prefilled += 1
            continue
        rater, note = _rater(annotation.get("completed_by")), _free_text(annotation)
        for name, value in _answers(annotation):
            latest[rater, name] = Rating(name, value, rater, note)
    item.ratings += latest.values()
    # Some exports list only the ids of predictions. A prediction's `score` is its confidence.
    for prediction in task.get("predictions") or ():
        model, explanation = as_text(dig(prediction, "model_version")), _free_text(prediction)
        for name, value in _answers(prediction):
            item.scores.append(ToolScore(name, value, explanation=explanation, model=model))
    return item


def _is_prefilled(annotation: dict[str, Any]) -> bool:
    """Whether its rater saw a prediction. Keeping only the changed ones would keep only misses."""
    origins = (str(dig(result, "origin")) for result in annotation.get("result") or ())
    has_parent = annotation.get("parent_prediction") is not None or annotation.get("prediction")
    return bool(has_parent) or any(origin.startswith("prediction") for origin in origins)


def _answers(annotation: Any) -> Iterator[tuple[str, Any]]:
    for result in dig(annotation, "result") or ():
        match result.get("value"):
            case {"start": _} | {"x": _}:
                continue  # About a span or a region, not the whole output.
            case {"choices": [_, *_] as chosen}:
                yield result["from_name"], ", ".join(map(str, chosen))
            case {"rating": number} | {"number": number}:
                yield result["from_name"], number
            case {"selected": side}:
                yield result["from_name"], _LABEL_STUDIO_SIDES.get(side, "tie")


def _free_text(annotation: Any) -> str | None:
    texts = (dig(result, "value", "text") for result in dig(annotation, "result") or ())
    return "\n".join(line for text in texts if isinstance(text, list) for line in text) or None


def _rater(user: Any) -> str | None:
    if isinstance(user, dict):
        return user.get("email") or _rater(user.get("id"))
    return None if user is None else f"user-{user}"


# Langfuse: a table of observations, of which the one without a parent stands for its trace.


def _with_roots(table: DataTable) -> DataTable:
    """Blank the parent of a trace's first observation, where that parent is in another service."""
    if not all(map(table.has, ("parentObservationId", "traceId", "id"))):
        return table
    ids, traces, parents = map(table.column, ("id", "traceId", "parentObservationId"))
    starts = table.column("startTime") if table.has("startTime") else [""] * len(table)
    known = set(map(str, ids))
    rooted = {str(trace) for trace, it in zip(traces, parents, strict=True) if is_missing(it)}
    for row in sorted(range(len(table)), key=lambda row: str(starts[row])):
        if str(traces[row]) not in rooted and str(parents[row]) not in known:
            rooted.add(str(traces[row]))
            table.rows[row] |= dict.fromkeys(table.holders("parentObservationId"))
    return table
