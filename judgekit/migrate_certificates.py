"""Certificates, histories and ledger records of earlier releases, as today's records."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, ConfigDict

from judgekit.errors import InputError
from judgekit.files import Record, digest, read_log, read_record

Fields = dict[str, Any]

# The bars whose defaults have changed: what each was, and what it is.
_MOVED_DEFAULTS = {"grade_on": ("levels", "pass"), "min_kappa_low": (0.4, 0.5)}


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
