"""What earlier releases stored, as the records of today.

These functions are called where a record is read, and write nothing. No other module knows that
old formats existed.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, ConfigDict

from judgekit.errors import InputError
from judgekit.files import Record, digest, read_log, read_record

Fields = dict[str, Any]

# The hidden tab on which a labelling sheet used to record what it showed.
STAMP_TAB = "judgekit"
# The bars whose defaults have changed: what each was, and what it is.
_MOVED_DEFAULTS = {"grade_on": ("levels", "pass"), "min_kappa_low": (0.4, 0.5)}


def stored_case(row: Any) -> Any:
    """A set used to keep every column. One called `error`, beside an output, is no crash."""
    if isinstance(row, dict) and "error" in row and str(row.get("output") or "").strip():
        return {"error_note" if key == "error" else key: value for key, value in row.items()}
    return row


def upgrade_draws(
    stored: Sequence[Any], sampling: Mapping[str, Any], case_ids: Collection[str]
) -> list[Any]:
    """The records of a set's draws/, given its `[sampling]` table and the ids of its cases."""
    if not stored:
        return _draw_from_sampling(sampling, list(case_ids))
    # A record of any other shape is left for its model to refuse, with its file's name.
    records = [record for record in stored if isinstance(record, dict) and "id" in record]
    return _without_replaces(records, case_ids) if len(records) == len(stored) else list(stored)


def _draw_from_sampling(sampling: Mapping[str, Any], case_ids: list[str]) -> list[dict[str, Any]]:
    """Version 0.1 recorded no strata, so only its random draws have known chances."""
    if not case_ids or (sampling["method"] == "curated" and sampling["population"] is None):
        return []
    outputs = max(sampling["population"] or 0, len(case_ids))
    draw = {
        "id": digest(dict(sampling)),
        "time": "1970-01-01T00:00:00Z",
        "sampling": sampling,
        "weighted": sampling["method"] == "random",
        "sizes": {},
        "strata": [{"name": "all", "outputs": outputs, "cases": case_ids}],
    }
    return [draw]


def _without_replaces(records: list[dict[str, Any]], case_ids: Collection[str]) -> list[Any]:
    """A draw used to name those from the same outputs that it `replaces`.

    If nobody had labelled those, their cases were deleted, which must not be held against a judge.
    """
    latest: dict[str, str] = {}
    for record in sorted(records, key=lambda record: len(record.get("replaces", ()))):
        if replaced := record.get("replaces"):
            latest |= dict.fromkeys([*replaced, record["id"]], record["id"])

    def upgraded(record: dict[str, Any]) -> dict[str, Any] | None:
        if (successor := latest.get(record["id"])) is None:
            return record
        is_whole = all(case in case_ids for each in record["strata"] for case in each["cases"])
        if successor != record["id"] and not is_whole:
            return None
        return record if record.get("against") else {"same_as": successor} | record

    return list(map(upgraded, records))


def sheet_stamp_from_tab(
    tabs: Mapping[str, Sequence[tuple[int, Sequence[str]]]],
) -> dict[str, Any] | None:
    """The stamp of a sheet that has none in its rows, given each tab's numbered rows."""
    if STAMP_TAB not in tabs:
        return None
    fields: dict[str, Any] = {"criteria": {}, "cases": {}}
    for _, cells in tabs[STAMP_TAB]:
        match list(filter(None, cells)):
            case [("criteria" | "cases") as kind, name, hashed]:
                fields[kind][name] = hashed
            case [("format" | "rater") as key, value]:
                fields[key] = value
    return fields


def judge_table(table: Any) -> Any:
    """A judge file's top level, or a criterion's table or card. `thresholds` are now `cuts`.

    Cuts that were marked `out_of_fold` now count as tuned on their `tuned_on` cases.
    """
    if not isinstance(table, dict) or table.keys().isdisjoint(("thresholds", "out_of_fold")):
        return table
    table = dict(table)
    _rename_judge_keys(table)
    return table


def judge_document(document: MutableMapping[str, Any]) -> None:
    """The same changes, made in place in a whole judge file that is about to be saved."""
    for table in (document, *document.get("criteria", {}).values()):
        _rename_judge_keys(table)


def _rename_judge_keys(table: MutableMapping[str, Any]) -> None:
    table.pop("out_of_fold", None)
    if "thresholds" in table:
        table["cuts"] = table.pop("thresholds")


def run_lacks_verdicts(verdicts: Sequence[Any], usage: Any, models: Sequence[str]) -> bool:
    """Whether a run that was saved without its number of verdicts has since been cut short.

    It has, if it used more answers or tokens than it holds. A chat model's calls include retries.
    """
    answers = sum(
        len(each.repeats or [each]) * len(each.orders or [each]) * (2 if each.escalated_from else 1)
        for each in verdicts
    )
    never_retries = all(model.startswith(("local/", "python/")) for model in models)
    if usage.cached + usage.calls * never_retries > answers:
        return True
    held = (answer for each in verdicts for answer in (each, each.escalated_from) if answer)
    tokens = sum(answer.input_tokens or 0 for answer in held)
    return (usage.input_tokens or 0) > tokens and not any(each.repeats for each in verdicts)


class _Fields(Record):
    model_config = ConfigDict(extra="allow")


class _HistoryLine(_Fields):
    time: AwareDatetime
    criterion: str
    fingerprint: str


def released_tries(
    folder: Path, criterion: str, texts_of: Callable[[str, str], str | None]
) -> Iterator[tuple[Path, Fields]]:
    """What a set's older files tell of its tries, each with its file. Each tells only a part.

    `texts_of` gives the hash of a case's texts, from its id and a certificate's hash of it.
    """

    def ledger(kind: str) -> Iterator[tuple[Path, Fields]]:
        pattern = f"{digest(criterion)[:8]}-*.json"
        for path in sorted((folder / "ledger" / kind).glob(pattern)):
            yield path, read_record(_Fields, path).model_dump()

    for path, record in ledger("labels"):
        yield path, record | {"subject": "", "wording": record.get("subject")}
    for path, record in ledger("verdicts"):
        verdicts = {case: said[:2] for case, said in record.get("verdicts", {}).items()}
        yield path, record | {"verdicts": verdicts}
    for path, record in ledger("probes"):
        found = record.get("found", {}).items()
        findings = [(bias, *test) for bias, tests in found for test in tests.items()]
        yield path, record | {"findings": findings}
    for _, line in read_log(_HistoryLine, path := folder / "history.jsonl"):
        if line.criterion == criterion:
            yield path, line.model_dump() | {"subject": line.fingerprint}
    for path in sorted((folder / "certificates").glob("[!.]*.json")):
        # A certificate that cannot be read stops only its own judge.
        with suppress(InputError, KeyError):
            if labels := _certified_labels(read_record(_Fields, path), criterion, texts_of):
                yield path, labels


def _certified_labels(
    stored: _Fields, criterion: str, texts_of: Callable[[str, str], str | None]
) -> Fields | None:
    """The first release had no ledger, so its certificates are the only witness of the labels."""
    certificate = stored.model_dump()
    found = certificate["criteria"][criterion]
    if certificate.get("in_ledger") or "probed" in found:
        return None
    source, raters = "model" if found["model_labelled"] else "human", found["raters"].items()
    return {
        "time": f"{certificate['date']}T00:00:00Z",
        "criterion": criterion,
        "subject": found["fingerprint"],
        "wording": found["parts"]["criterion"],
        "labels": {
            case: (texts, level, source, {who: of[case] for who, of in raters if case in of})
            for case, level in found["labels"].items()
            if (texts := texts_of(case, found["cases"][case]))
        },
    }


def todays_certificate(certificate: Any, bars: Mapping[str, Any], groups: Mapping[str, str]) -> Any:
    """A released certificate under a set's `bars` of today. Any other is returned as it is.

    `groups` has each case's group, by its id.
    """
    # What is malformed is left for the caller's validation, which names the key.
    with suppress(AttributeError, KeyError, TypeError):
        criteria = certificate["criteria"]
        if any("probed" in found for found in criteria.values()):
            return certificate
        certified = dict(certificate["bars"])
        for bar, (old, new) in _MOVED_DEFAULTS.items():
            then = certified.get(bar, old)
            certified[bar] = new if (then, bars[bar]) == (old, new) else then
        had_ledger = certificate.get("in_ledger", False)
        today = {
            name: {"design_effect": _worst_design_effect(found, groups)}
            | found
            | {
                "probed": found["bias"]["tone"]["effect"] is not None,
                "outdated": _why_outdated(found, bars, had_ledger),
            }
            for name, found in criteria.items()
        }
        return certificate | {"bars": certified, "criteria": today}
    return certificate


def _worst_design_effect(found: Fields, groups: Mapping[str, str]) -> float:
    """The first release did not record how alike a group's cases are, so take them as copies."""
    sizes = Counter(groups.get(case, case) for case in found["labels"])
    return sum(size**2 for size in sizes.values()) / sizes.total() if sizes else 1


def _why_outdated(found: Fields, bars: Mapping[str, Any], had_ledger: bool) -> str | None:
    # Its figures count labels that were changed after a verdict. With a ledger, the best grade
    # was given only if it also held without those changes.
    if found.get("changed_after_verdict") and not (had_ledger and found["grade"] == "gate"):
        return "labels"
    if found["grade"] != "gate":
        return None
    merges = bars["grade_on"] == "pass" and found["passing"] and len(found["levels"]) > 2
    view = "pass_" if merges else ""
    if not found.get(f"{view}kappa"):
        return "bars"
    _, most_let_through = found["false_pass_ci"] or (0, 0)
    meets = (
        found[f"{view}kappa"] > bars["min_kappa"]
        and found[f"{view}kappa_ci"][0] > bars["min_kappa_low"]
        and found[f"{view}agreement"] >= bars["min_agreement"]
        and most_let_through < max(0.5, bars["max_false_pass"] + 0.3)
    )
    return None if meets else "bars"


def upgraded_release_check(record: Any) -> Any:
    """A result or baseline from when the gate and `rate` each had a format of their own."""
    if not isinstance(record, dict) or "command" in record:
        return record
    try:
        criteria = {name: _upgraded_rates(each) for name, each in record["criteria"].items()}
        is_gate = any("threshold" in each for each in criteria.values())
        return (
            record
            | _unnamed_release(record["time"])
            | {
                "command": "gate" if is_gate else "rate",
                "criteria": criteria,
                "groups": record.get("groups") or {},
                "baseline": None,
            }
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return record  # It is damaged, and validation will say where.


def upgraded_history_point(record: Any) -> Any:
    """A line of the gate's trend, which did not say which outputs it was about."""
    if not isinstance(record, dict) or "outputs_hash" in record:
        return record
    return record | _unnamed_release(record.get("time")) | {"by_tag": {}}


def _unnamed_release(time: object) -> dict[str, str]:
    return {"release": str(time)[:10], "outputs_hash": str(time)}


def _upgraded_rates(rates: dict[str, Any]) -> dict[str, Any]:
    """The status was not stored, and is worked out from the interval by today's rule."""
    corrected = rates.get("corrected") and rates["rate"].get("corrected")
    _, low, high = estimate = corrected or rates["rate"]["raw"]
    rates = rates | {"estimate": estimate, "basis": "correction" if corrected else "judge"}
    if (threshold := rates.get("threshold")) is not None:
        rates["status"] = (
            "green" if low >= threshold else "red" if high < threshold else "undecided"
        )
    return rates
