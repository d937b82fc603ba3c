from datetime import timedelta

import pytest

import judgekit as jk
from judgekit import files
from judgekit.golden.changes import SetChanges
from judgekit.golden.labels import Decision, Label
from tests.support import make_set, read_lines, write_lines

CASES = [{"id": name, "output": f"Reply {name}"} for name in "abc"]


def snapshot(golden):
    return {path: path.is_file() and path.read_bytes() for path in golden.path.rglob("*")}


def some_changes(golden):
    changes = SetChanges(golden)
    added = changes.add_cases([golden.cases[0], jk.Case(id="d", output="New")])
    assert [case.id for case in added] == ["d"]
    stamp = changes.golden.stamp("d", "quality")
    changes.add_labels("second", [Label(**stamp, level="fail")])
    changes.add_decisions([Decision(**stamp, level="pass")])
    changes.raise_version()
    return changes


def test_changes_reach_the_set_only_when_they_are_saved():
    golden = make_set(CASES)
    before, changes = snapshot(golden), some_changes(golden)
    assert (snapshot(golden), list(golden.by_id)) == (before, ["a", "b", "c"])
    assert changes.save() is golden
    assert (golden.settings.version, golden.consensus()["quality"]["d"].level) == (2, "pass")


def test_a_failure_at_the_last_file_undoes_the_others():
    golden = make_set(CASES)
    (golden.path / "settled.jsonl").mkdir()
    before = snapshot(golden)
    with pytest.raises(jk.InputError, match="cannot be written"):
        some_changes(golden).save()
    assert snapshot(golden) == before


def test_causes_belong_to_one_judge():
    golden = make_set(CASES)
    golden.diagnose("a", "quality", "judge_wrong", judge="one")
    golden.diagnose("a", "quality", "criterion_unclear", judge="other")
    golden.diagnose("b", "quality", "label_wrong")

    def causes(**options):
        return {case: each.cause for (case, _), each in golden.diagnoses(**options).items()}

    assert causes(judge="one") == {"a": "judge_wrong", "b": "label_wrong"}
    assert causes(judge="third") == {"b": "label_wrong"}
    assert causes(judge="other") == causes() == {"a": "criterion_unclear", "b": "label_wrong"}


def test_a_decision_parses_only_the_lines_of_its_case(monkeypatch):
    cases = [{"id": str(number), "output": f"Reply {number}"} for number in range(200)]
    golden = make_set(cases, {"first": ["pass"] * 200, "second": ["fail"] * 200})
    parsed, parse = [], files.parse_json
    monkeypatch.setattr(files, "parse_json", lambda *given: parsed.append(given) or parse(*given))
    decision = golden.decide("1", "quality", "pass", reason="It is right.")
    assert (decision.votes, len(parsed)) == ({"first": "pass", "second": "fail"}, 2)


@pytest.mark.parametrize("id_", [7, "é/ü", 'a "b"', "a.*(", "日本"])
def test_a_decision_finds_its_votes_however_the_id_is_spelled(id_):
    golden = make_set([{"id": id_, "output": "x"}, *CASES], {"first": ["pass"] * 4})
    golden.add_label(str(id_), "quality", "fail", rater="second")
    decision = golden.decide(str(id_), "quality", "pass", reason="It is right.")
    assert decision.votes == {"first": "pass", "second": "fail"}


def test_a_correction_wins_over_a_clock_that_was_ahead_and_a_typed_line_over_both():
    golden = make_set(CASES)
    ahead = golden.stamp("a", "quality") | {"time": files.now() + timedelta(days=1)}
    files.append_log(golden.labels_file("first"), [Label(**ahead, level="pass")])
    golden.add_label("a", "quality", "fail", rater="first")
    assert golden.labels("first")["a", "quality"].level == "fail"
    typed = {"case": "a", "criterion": "quality", "level": "pass"}
    write_lines(golden.labels_file("first"), [*read_lines(golden.labels_file("first")), typed])
    assert golden.labels("first")["a", "quality"].level == "pass"


def test_the_command_settles_majorities_and_says_what_is_left(cli):
    votes = {
        "x": ["pass", "pass", "pass"],
        "y": ["fail", "fail", "pass"],
        "z": ["fail", None, None],
    }
    golden = make_set(CASES, votes)
    done = cli("settle", golden.path, "--majority", "--by", "owner")
    assert (done.code, "Settled 1 disagreement by" in done.out) == (0, True)
    assert "1 disagreement had no majority" in done.out
    assert [each.level for each in golden.consensus()["quality"].values()] == ["fail", None, "pass"]
    assert golden.consensus()["quality"]["a"].decision.by == "owner"
