"""The released workspace gives the answers that the release gave, but for listed corrections."""

import json

import pytest

from tests.release.asking import HERE, PRESENT, ask
from tests.release.questions import AREAS

ABSENT = "(absent)"
SLOW = {"reports"}
NEVER_CORRECTED = {"labels"}


def released(area):
    return json.loads((HERE / "answers" / f"{area}.json").read_bytes())


def corrections():
    """Each corrected answer as its file, its sentence, its area, its path and its new value."""
    for file in sorted((HERE / "corrections").glob("*.json")):
        for entry in json.loads(file.read_bytes()):
            for name, value in entry["answers"].items():
                yield file.name, entry["corrects"], *name.split("/", 1), value


def holds(path, expected, found):
    if ABSENT in (expected, found):
        return expected == found
    if expected == PRESENT:
        return True
    if path.endswith("/required"):
        return set(found) <= set(expected)
    if isinstance(expected, float) or path.endswith("_ci"):
        return found == pytest.approx(expected, abs=2e-6)
    return found == expected


@pytest.mark.parametrize(
    "area", [pytest.param(area, marks=[pytest.mark.slow] * (area in SLOW)) for area in AREAS]
)
def test_the_answers_are_those_of_the_release(area, tmp_path):
    expected = released(area)
    if area not in NEVER_CORRECTED:
        expected |= {path: value for _, _, where, path, value in corrections() if where == area}
    found = ask(AREAS[area], tmp_path)
    # A key that held nothing may since have gained keys of its own.
    parents = {path[:end] for path in found for end, mark in enumerate(path) if mark == "/"}
    found = dict.fromkeys(parents, PRESENT) | found
    changed = {
        path: found.get(path, ABSENT)
        for path, value in expected.items()
        if not holds(path, value, found.get(path, ABSENT))
    }
    if changed:
        before = "\n".join(f"  {path}: {json.dumps(expected[path])}" for path in changed)
        now = json.dumps({f"{area}/{path}": value for path, value in changed.items()}, indent=2)
        advice = "If the release was wrong, see tests/release/corrections/README.md."
        pytest.fail(f"Expected:\n{before}\nFound:\n{now}\n{advice}", pytrace=False)


def test_each_correction_changes_one_released_answer_and_says_why():
    answers, seen = {area: released(area) for area in AREAS}, {}
    for file, sentence, area, path, value in corrections():
        where = f"{file}, {area}/{path}"
        assert area not in NEVER_CORRECTED, f"{where}: this may never change"
        assert path in answers.get(area, ()), f"{where}: the release gave no such answer"
        assert value != answers[area][path], f"{where}: this is the released answer"
        assert len(sentence.split()) >= 5, f"{where}: say which wrong result this corrects"
        assert (area, path) not in seen, f"{where}: {seen[area, path]} corrects it too"
        seen[area, path] = file
