"""Today's draws and sheet stamps, from those that earlier releases wrote."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from judgekit.files import digest

# The hidden tab on which a labelling sheet used to record what it showed.
STAMP_TAB = "judgekit"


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
