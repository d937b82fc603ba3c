"""`regress` is green only when a fall of over `max_drop` is ruled out."""

import shutil
from contextlib import chdir
from itertools import cycle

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


def certify(wrong=0, size=60, pairs=None):
    """People prefer each side in half of the pairs, and the judge the other side in `wrong`."""
    pairs = pairs or [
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
    old, new = as_cases("Old", "g" * 60), as_cases("New", "g" * 60)
    padded = [case.model_copy(update={"output": case.output + " and so on" * 99}) for case in new]
    assert jk.regress(*pairs, old, padded).reason.code == "unlike_cases"


def as_cases(name, letters, **fields):
    return [jk.Case(id=n, **row | fields) for n, row in enumerate(rows(name, letters))]


@pytest.mark.parametrize(
    "fields",
    [{"output": blank} for blank in ("\u200b", "\u00ad\t\u200e", "\u3164", "\u2800\ufe0f")]
    + [{"error": "Timed out."}, {"error": "Timed out.", "input": None}],
)
def test_an_output_that_the_gate_calls_empty_loses(pairs, fields):
    result = jk.regress(*pairs, as_cases("Old", "b" * 40), as_cases("New", "g" * 40, **fields))
    assert (result.status, figures(result)["losses"], figures(result)["empty"]) == ("red", 40, 40)


def test_a_conversation_that_ends_on_an_unanswered_question_loses():
    def chat(n, reply, *after, **fields):
        turns = zip(cycle(["user", "assistant"]), [f"Question {n}?", reply, *after])
        messages = [{"role": role, "content": text} for role, text in turns]
        return jk.Case.from_messages(messages, id=f"c{n}", **fields)

    sides = [(WORDS["g"], WORDS["b"]), (WORDS["b"], WORDS["g"])] * 30
    labelled = [chat(n, a, output_b=b).model_dump() for n, (a, b) in enumerate(sides)]
    old = [chat(n, WORDS["b"]) for n in range(40)]
    new = [chat(n, WORDS["g"], "And my refund?") for n in range(40)]
    result = jk.regress(*certify(pairs=labelled), old, new)
    assert (result.status, figures(result)["losses"]) == ("red", 40)


@pytest.mark.parametrize("sizes", [(100, 70), (70, 100)], ids=["new lacks", "old lacks"])
def test_outputs_that_only_one_file_has_count_against_a_green(pairs, cli, sizes):
    releases = ["g" * size for size in sizes]
    for sample in ((), ("--sample", 35)):
        found = regress(cli, *releases, *sample, "--json").json
        assert (found["status"], found["reason"]["code"]) == ("undecided", "missing_outputs")
        assert found["criteria"]["quality"]["missing"] == (15 if sample else 30)
    assert regress(cli, *releases, "--allow-missing").code == 0


def test_answers_about_different_documents_are_not_paired(pairs):
    def summaries(name, documents):
        return [
            jk.Case(id=f"d{n}", input="Sum up.", context=f"Text {n}", output=f"{name} {WORDS['g']}")
            for n in documents
        ]

    old = summaries("Old", range(100))
    result = jk.regress(*pairs, old, summaries("New", range(30, 130)))
    found = figures(result)
    assert (result.status, found["ties"], found["missing"]) == ("undecided", 70, 60)
    with pytest.raises(jk.InputError):
        jk.regress(*pairs, old, summaries("New", range(100, 200)))


def test_two_releases_that_both_crashed_are_not_green(pairs):
    old, new = (as_cases(name, "g" * 100, error="Timed out.") for name in ("Old", "New"))
    result = jk.regress(*pairs, old, new)
    assert (result.status, result.reason.facts) == (
        "undecided",
        {"outputs": 100, "cause": "crashed"},
    )


def test_repeated_inputs_without_ids_are_paired(pairs, cli):
    files = (
        write_lines(f"{name}.jsonl", [*rows(name, "g" * 30), *rows(f"{name} again", "g" * 30)])
        for name in ("Old", "New")
    )
    assert cli("regress", SET, "rule", *files, "--json").json["criteria"]["quality"]["ties"] == 60


def test_outputs_that_cannot_be_paired_and_edited_code_are_refused(pairs, cli):
    bare = [jk.Case(id=n, output=f"Reply {n}") for n in range(80)]
    others = [jk.Case(id=f"x{n}", input=f"Other {n}?", output="Yes.") for n in range(40)]
    for old, new in ((bare[:40], bare[40:]), (as_cases("Old", "g" * 40), others)):
        with pytest.raises(jk.InputError):
            jk.regress(*pairs, old, new)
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
            as_cases(name, np.where(bad, "b", "g"))
            for name, bad in (("Old", moves > 0), ("New", moves < 0))
        )
        statuses.append(figures(jk.regress(*subject, old, new, progress=False))["status"])
    assert report(f"regress on {size} pairs, green", statuses.count("green") / runs) <= 0.05
