from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import judgekit as jk
from tests.judges import edit, replies
from tests.support import PASS_FAIL, PROJECT, make_set, write_lines

CASES = [{"id": name, "output": f"Reply {name}"} for name in "abc"]


def levels(golden):
    return {case: found.level for case, found in golden.consensus()["quality"].items()}


def test_the_last_label_wins_and_spellings_are_one_level():
    golden = make_set(CASES, {"first": ["PASS ", "fail", None]})
    golden.add_label("b", "quality", "Pass", rater="First", note="On second thought.")
    assert (golden.raters(), levels(golden)) == (["first"], {"a": "pass", "b": "pass"})


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 150))
@pytest.mark.filterwarnings("ignore::judgekit.JudgekitWarning")
def test_a_crash_at_any_byte_of_a_line_loses_nothing_else(cut):
    golden = make_set(CASES, {"first": ["pass", None, None]})
    golden.add_label("b", "quality", "fail", rater="first", note="日本語" * 20)
    file = golden.labels_file("first")
    file.write_bytes(file.read_bytes()[: -cut - 1])
    assert levels(golden) == {"a": "pass"}
    golden.add_label("c", "quality", "fail", rater="first")
    assert levels(golden) == {"a": "pass", "c": "fail"}


def test_an_edit_makes_exactly_its_labels_stale():
    golden = make_set(CASES, rubric=PASS_FAIL + PASS_FAIL.replace("quality", "tone"))
    for case in "abc":
        for criterion in ("quality", "tone"):
            golden.add_label(case, criterion, "pass", rater="first")
    edit(golden.path / "cases.jsonl", '"b",', '"b", "tags": "new",')
    edit(golden.path / "cases.jsonl", "Reply a", "Another")
    assert set(golden.reload().label_log("first").stale) == {("a", "quality"), ("a", "tone")}
    edit(golden.path / "golden.toml", "It is wrong.", "It errs.")
    assert set(golden.reload().labels("first")) == {("b", "tone"), ("c", "tone")}


def test_a_decision_holds_only_while_the_labels_behind_it_do():
    golden = make_set(CASES, {"first": ["pass", None, None], "second": ["fail", None, None]})
    assert levels(golden) == {"a": None}
    golden.decide("a", "quality", "fail", reason="The date is wrong.")
    assert (levels(golden), golden.labels("first")["a", "quality"].level) == ({"a": "fail"}, "pass")
    golden.add_label("a", "quality", "pass", rater="second")
    assert levels(golden) == {"a": "pass"}


def test_a_majority_takes_three_raters():
    votes = {"one": ["pass", "pass", "pass"], "two": ["fail"] * 3, "three": ["fail", "pass", None]}
    golden = make_set(CASES, votes)
    golden.settle_by_majority()
    assert levels(golden) == {"a": "fail", "b": "pass", "c": None}


def test_a_person_outranks_a_model():
    golden = make_set(CASES)
    golden.add_label("a", "quality", "pass", rater="model", source="model")
    golden.add_label("a", "quality", "fail", rater="first")
    standing = golden.consensus()["quality"]["a"]
    assert (standing.level, standing.source) == ("fail", "human")


@pytest.mark.parametrize(
    "written", ["2026-12-01", '"2026-12-01"', '" 2026/12/01"', '"1 December 2026"', '"Dec 1, 2026"']
)
def test_a_date_as_people_type_it(written):
    golden = make_set(CASES)
    edit(golden.path / "golden.toml", "2026-12-01", written)
    assert golden.reload().settings.reviewed == date(2026, 12, 1)


def test_a_fixed_word_may_have_any_letter_case():
    golden = make_set(CASES, rubric='mode = "Pointwise "\nsampling.method = "RANDOM"' + PASS_FAIL)
    assert (golden.rubric.mode, golden.settings.sampling.method) == ("pointwise", "random")
    assert jk.Judge.create("ollama/llama3:8b", evidence="None").settings.evidence == "none"


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("golden.toml", "2026-12-01", '"01/12/2026"', "year first"),
        ("golden.toml", "2026-12-01", '"26/12/01"', "year first"),
        ("golden.toml", "2026-12-01", '"December 2026"', "year first"),
        ("golden.toml", "format = 1", "format = 3\nnovel = 1", "format 3 is newer"),
        ("cases.jsonl", '"b"', '"a"', "'a' is used twice"),
        ("cases.jsonl", '"Reply b"', "Reply b", "line 2, column 23: not valid JSON"),
        ("cases.jsonl", '"output": "Reply c"', '"text": "x"', "line 3: output: is missing"),
        pytest.param(
            "cases.jsonl", "Reply a", "x" * 1_000_001, "line 1: output.*1000000", id="long"
        ),
        pytest.param("cases.jsonl", '"Reply a"', "[" * 101 + "]" * 101, "limit of 100", id="deep"),
        pytest.param("cases.jsonl", '"Reply a"', "[" * 10**6, "limit of 100", id="bottomless"),
        ("labels/first.jsonl", '"fail"', '"meh"', "line 2: 'meh' is not a level"),
    ],
)
def test_a_bad_file_is_named_with_its_place_and_cause(file, old, new, message):
    golden = make_set(CASES, {"first": ["pass", "fail", "pass"]})
    edit(golden.path / file, old, new)
    with pytest.raises(jk.InputError, match=f"{file}.*{message}"):
        golden.reload().consensus()


def test_reference_mode_needs_a_reference_in_every_case():
    golden = make_set(CASES)
    edit(golden.path / "golden.toml", "version", 'mode = "reference"\nversion')
    with pytest.raises(jk.InputError, match=r"cases\.jsonl: case 'a' has no reference"):
        golden.reload().consensus()


def test_ids_and_texts_are_never_retyped():
    golden = make_set([])
    lines = [
        '{"id": "007", "output": 1.10}',
        '{"id": 7, "output": true}',
        '{"id": 1e3, "output": ""}',
    ]
    (golden.path / "cases.jsonl").write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    found = [(case.id, case.output) for case in golden.reload().cases]
    assert found == [("007", "1.10"), ("7", "true"), ("1e3", "")]


def test_a_label_on_an_unknown_case_is_reported():
    golden = make_set(CASES)
    write_lines(
        golden.labels_file("first"), [{"case": "z", "criterion": "quality", "level": "pass"}]
    )
    with pytest.warns(jk.JudgekitWarning, match="line 1: the set has no case 'z'"):
        assert levels(golden) == {}


@pytest.mark.parametrize("rater", ["../up", "a/b", "", "NUL", "x:y"])
def test_a_raters_name_is_a_safe_file_name(rater):
    with pytest.raises(jk.InputError, match="rater's name"):
        make_set(CASES).add_label("a", "quality", "pass", rater=rater)


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("support-replies", 72),
        ("error-messages", 30),
        ("answer-pairs", 40),
        ("invoice-extraction", 30),
        ("two-releases", 60),
    ],
)
def test_each_example_is_fully_model_labelled_and_has_a_judge(name, cases):
    golden = jk.GoldenSet.open(PROJECT / "golden" / name)
    labels = golden.labels("model").values()
    assert len(labels) == cases * len(golden.rubric.criteria)
    assert {label.source for label in labels} == {"model"}
    assert (
        jk.Judge.open("embedded", within=golden.path).plan(golden.rubric, golden.cases).calls
        >= cases
    )


def test_in_a_released_file_the_last_line_counts_whatever_its_time():
    golden = make_set([{"id": "a", "output": "x"}])
    given = [("pass", "2026-12-02T00:00:00Z"), ("fail", "2026-12-01T00:00:00Z")]
    rows = [{"case": "a", "criterion": "quality", "level": level, "time": t} for level, t in given]
    write_lines(golden.labels_file("first"), rows)
    assert golden.labels("first")["a", "quality"].level == "fail"
    golden.add_label("a", "quality", "pass", rater="first")
    assert golden.labels("first")["a", "quality"].level == "pass"


@pytest.mark.slow
def test_a_set_that_has_lost_its_criteria_gives_no_yes(certified, cli):
    path = certified.golden.path
    (path / "golden.toml").write_text("format = 1\n")
    outputs = write_lines("new.jsonl", replies(60, 0, prefix="new"))
    assert cli("gate", path, "chat", "--check").code in (2, 3)
    assert cli("gate", path, "chat", "--cases", outputs, "--min-pass-rate", 0.5).code in (2, 3)


def test_the_consensus_follows_every_edit_of_a_labels_file():
    golden = make_set(CASES, {"first": ["pass", None, None]})
    golden.consensus()["quality"].clear()
    assert levels(golden) == {"a": "pass"}
    edit(golden.labels_file("first"), "pass", "fail")
    assert levels(golden) == {"a": "fail"}


@pytest.mark.parametrize("typed", ["QUALITY", " quality ", "Quality."])
def test_a_criterion_as_people_type_it_is_the_same_criterion(typed):
    golden = make_set(CASES)
    golden.add_label("a", "quality", "pass", rater="first")
    golden.decide("b", "quality", "fail", reason="It is wrong.")
    for file in (golden.labels_file("first"), golden.path / "settled.jsonl"):
        edit(file, '"quality"', f'"{typed}"')
    assert levels(golden) == {"a": "pass", "b": "fail"}
