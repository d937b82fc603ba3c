"""`regress` is green only when a fall of over `max_drop` is ruled out."""

import shutil
from contextlib import chdir

import numpy as np
import pytest

import judgekit as jk
from tests.judges import edit
from tests.pipeline.releases import SET, figures
from tests.stats.simulation import report
from tests.support import PAIRWISE, make_set, write_lines

RULE = """
def judge(case, _):
    if "garbled" in case.output + case.output_b:
        return "Hmm."
    first, second = ("failed" not in text for text in (case.output, case.output_b))
    return "tie" if first == second else "ab"[second]
"""
WORDS = {"g": "is good, passed", "b": "is bad, failed", "?": "is garbled here"}


def certify(wrong=0, size=60):
    """People prefer each side in half of the pairs, and the judge the other side in `wrong`."""
    pairs = [
        {"id": n, "output": f"A {n} {WORDS[x]}", "output_b": f"B {n} {WORDS[y]}"}
        for n in range(size)
        for x, y in ["gb" if (n % 2 == 0) == (n >= wrong) else "bg"]
    ]
    labels = dict.fromkeys(("ana", "ben"), "ab" * (size // 2))
    golden = make_set(pairs, labels, rubric=PAIRWISE)
    (golden.path / "judges").mkdir()
    (golden.path / "judges/rule.py").write_text(RULE)
    (golden.path / "judges/rule.toml").write_text('model = "python/rule.py:judge"')
    subject = golden, jk.Judge.open("rule", within=SET)
    jk.certify(*subject, progress=False)
    return subject


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("pairs")):
        certify()
    return folder


@pytest.fixture
def pairs(original):
    shutil.copytree(original / "golden", "golden")
    return jk.GoldenSet.open(SET), jk.Judge.open("rule", within=SET)


def rows(name, letters):
    return [
        {
            "input": f"Question {n}?",
            "output": f"{name} {n} {WORDS[x]}" if x in WORDS else "",
            "tags": "first" if n < 20 else "rest",
        }
        for n, x in enumerate(letters)
    ]


def regress(cli, old, new, *options):
    files = (
        write_lines("old.jsonl", rows("Old", old)),
        write_lines("new.jsonl", rows("New", new)[::-1]),
    )
    return cli("regress", SET, "rule", *files, *options)


@pytest.mark.parametrize(
    ("old", "new", "code", "record", "reason"),
    [
        ("g" * 30 + "b" * 10, "b" * 18 + "g" * 14 + "b" * 8, 1, (2, 20, 18, "worse"), None),
        ("b" * 20 + "g" * 20, "g" * 40, 0, (20, 20, 0, "better"), None),
        ("g" * 40, "g" * 40, 0, (0, 40, 0, "unclear"), None),
        ("g" * 4, "g" * 4, 3, (0, 4, 0, "unclear"), "few_outputs"),
        ("g" * 29 + "b", "g" * 22 + "b" * 7 + "g", 3, (1, 22, 7, "worse"), "few_outputs"),
        ("g" * 80, "g" * 70 + "?" * 10, 3, (0, 70, 0, "unclear"), "unscored_outputs"),
        ("g" * 40, "g" * 20 + " " * 20, 1, (0, 20, 20, "worse"), None),
        ("g" * 20 + "b" * 280, "b" * 20 + "g" * 280, 1, (280, 0, 20, "better"), None),
    ],
    ids=["worse", "better", "same", "tiny", "doubtful", "unscored", "empty", "a tag lost"],
)
def test_the_answers(pairs, cli, old, new, code, record, reason):
    outcome = regress(cli, old, new, "--json")
    found = outcome.json["criteria"]["quality"]
    assert (outcome.code, found["wins"], found["ties"], found["losses"]) == (code, *record[:3])
    assert found["finding"] in (record[3], "unclear" if code == 3 else None)
    assert (outcome.json["reason"] or {}).get("code") == reason
    assert (outcome.json["next_step"] or "") in regress(cli, old, new).out


@pytest.mark.slow
def test_the_allowed_fall_can_be_set(pairs, cli):
    releases = "g" * 400, "g" * 380 + "b" * 20
    assert [regress(cli, *releases, "--max-drop", x).code for x in ("10%", 0.05, 0.01)] == [0, 3, 1]


def test_pairs_unlike_the_labelled_ones_get_no_answer(pairs):
    old, new = ([jk.Case(id=n, **row) for n, row in enumerate(rows(x, "g" * 60))] for x in "ON")
    padded = [case.model_copy(update={"output": case.output + " and so on" * 99}) for case in new]
    assert jk.regress(*pairs, old, padded).reason.code == "unlike_cases"


def test_a_missing_output_and_edited_code_are_refused(pairs, cli):
    assert regress(cli, "ggggg", "gggg").code == 2
    edit(pairs[0].path / "judges/rule.py", "garbled", "odd")
    assert regress(cli, "g" * 40, "g" * 40).code == 3


@pytest.mark.slow
@pytest.mark.parametrize(("size", "runs"), [(30, 60), (1500, 20)])
def test_a_fall_of_eleven_points_is_rarely_green_though_the_judges_errors_shrink_it(size, runs):
    """The judge prefers the wrong side in a tenth of the pairs, and so sees a fall of 9 points."""
    subject, random, statuses = certify(wrong=20, size=200), np.random.default_rng(size), []
    for _ in range(runs):
        moves = random.choice([-1, 0, 1], size, p=[0.12, 0.87, 0.01])
        moves *= random.choice([1, -1], size, p=[0.9, 0.1])
        old, new = (
            [jk.Case(id=n, **row) for n, row in enumerate(rows(name, np.where(bad, "b", "g")))]
            for name, bad in (("Old", moves > 0), ("New", moves < 0))
        )
        statuses.append(figures(jk.regress(*subject, old, new, progress=False))["status"])
    assert report(f"regress on {size} pairs, green", statuses.count("green") / runs) <= 0.05
