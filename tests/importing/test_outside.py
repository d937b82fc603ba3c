import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import judgekit as jk
from judgekit.levels import cut_level
from tests.judges import edit, labelled_set, replies, truth
from tests.support import make_set, read_lines, write_lines

SET = Path("golden/replies")


def write_scores(path, rows):
    scores = [0.9 if truth(row["output"]) == "pass" else 0.2 for row in rows]
    pd.DataFrame(rows).assign(rating=scores).to_csv(path, index=False)


@pytest.fixture
def outside(cli):
    golden = labelled_set(replies(40, 20))
    write_scores("scores.csv", replies(40, 20))
    Path("prompt.txt").write_text("Is the reply right?")
    declared = ("--judge-prompt", "prompt.txt", "--judge-model", "gpt-4.1-2025-04-14")
    mapping = ("--score", "quality=rating", "--cuts", "0.5")
    assert cli("import", "scores.csv", SET, "--judge", "theirs", *declared, *mapping).code == 0
    judge = jk.Judge.open("theirs", within=SET)
    assert jk.certify(golden, judge)["quality"].grade.name == "gate"
    return golden, judge


def test_an_outside_judge_gates_on_its_own_verdicts(outside, cli):
    write_scores("new.csv", replies(30, 30, prefix="n"))
    command = ("gate", SET, "theirs", "--min-pass-rate", "0.9")
    outcome = cli(*command, "--verdicts", "new.csv", "--json")
    assert (outcome.code, outcome.json["criteria"]["quality"]["pass_rate"]) == (1, 0.5)
    edit("new.csv", "rating", "grade")
    assert cli(*command, "--verdicts", "new.csv", "--score", "quality=grade").code == 1


@pytest.mark.parametrize(
    ("file", "old", "new"), [("theirs.prompt.txt", "right", "nice"), ("theirs.toml", "0.5", "0.1")]
)
def test_an_edit_makes_its_certificate_stale(outside, cli, file, old, new):
    edit(SET / "judges" / file, old, new)
    assert cli("gate", SET, "theirs", "--check").code == 3


@pytest.mark.filterwarnings("ignore:This is an unsaved edit")
def test_old_scores_cannot_certify_a_new_prompt_or_model(outside):
    golden, judge = outside
    with pytest.raises(jk.InputError, match="gpt-4"):
        jk.certify(golden, judge.edited(model="outside/claude-haiku-4-5-20251001"))
    edit(SET / "judges/theirs.prompt.txt", "right", "nice")
    with pytest.raises(jk.InputError, match="prompt"):
        jk.certify(golden, judge)


def test_an_expired_certificate_is_renewed_by_importing_afresh(outside, cli):
    stored = SET / "imported/theirs.jsonl"
    write_lines(stored, [row | {"time": "2020-01-01T00:00:00Z"} for row in read_lines(stored)])
    jk.certify(*outside)
    assert "expired" in jk.check_certificate(*outside).problems[0]
    cli("import", "scores.csv", SET, "--judge", "theirs")
    with pytest.warns(jk.JudgekitWarning, match="expired"):
        jk.certify(*outside)
    assert jk.check_certificate(*outside).valid


@pytest.mark.parametrize(
    ("value", "level"),
    [("C", "pass"), ("I", "fail"), ("TRUE", "pass"), ("Fail", "fail"), ("0.7", None)],
)
def test_scores_without_cuts(value, level):
    golden = labelled_set(replies(1, 1))
    Path("t.csv").write_text(f"output,quality\nx,{value}\n")
    judge = jk.Judge.create("outside/m", prompt="Rate it.")
    assert jk.read_verdicts("t.csv", judge, golden.rubric).verdicts[0].score == level


def import_scores(source, **options):
    Path("prompt.txt").write_text("Is the reply right?")
    declared = {"judge": "theirs", "judge_prompt": "prompt.txt", "judge_model": "m-2026-01-01"}
    golden = jk.import_cases(source, SET, **declared, **options).golden
    return golden, jk.Judge.open("theirs", within=SET)


def write_bias(path, rows, **more):
    """As DeepEval saves a metric that passes low values."""
    cases = []
    for row in rows:
        good = truth(row["output"]) == "pass"
        metric = {"name": "Bias", "score": 0.0 if good else 0.9, "success": good, **more}
        cases.append({"name": row["id"], "actualOutput": row["output"], "metricsData": [metric]})
    Path(path).write_text(json.dumps({"testCases": cases}))
    return path


def test_cuts_follow_a_metric_whose_low_values_pass():
    labelled_set(rows := replies(6, 4))
    source = write_bias("run.json", rows, threshold=0.5)
    golden, judge = import_scores(source, scores={"quality": "Bias"}, cuts=[0.5])
    assert jk.certify(golden, judge)["quality"].to_dict()["agreement"] == 1
    # Nothing in this export shows the direction, so it must come from the judge's file.
    later = jk.read_verdicts(write_bias("new.json", replies(0, 3)), judge, golden.rubric)
    assert [verdict.score for verdict in later.verdicts] == ["fail"] * 3

    reversed_ = judge.edited(criterion="quality", lower_is_better=False)
    assert reversed_.card(golden.rubric) != judge.card(golden.rubric)
    with pytest.raises(jk.InputError, match="lower_is_better = true"):
        judge.edited(criterion="quality", lower_is_better=None).run(golden.rubric, golden.cases)


@pytest.mark.parametrize(
    ("lower_is_better", "expected"), [(False, "abbcc"), (True, "ccbba")], ids=["high", "low"]
)
def test_a_score_at_a_cut_gets_the_better_level(lower_is_better, expected):
    found = (cut_level(n, [2, 4], "abc", lower_is_better=lower_is_better) for n in range(1, 6))
    assert "".join(found) == expected


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (("Good", "bad"), {"rename": {"good": "pass", "bad": "fail"}}),
        ((1, 0), {"rename": {"1": "pass", "0": "fail"}}),
        ((9, 1), {"rename": {"1": "pass", "0": "fail"}, "cuts": [5]}),
    ],
)
def test_renaming_translates_scores_too_unless_they_are_cut(values, options):
    labelled_set(rows := replies(1, 1))
    ratings = [values[truth(row["output"]) == "fail"] for row in rows]
    pd.DataFrame(rows).assign(rating=ratings).to_csv("scores.csv", index=False)
    golden, judge = import_scores("scores.csv", scores={"quality": "rating"}, **options)
    for run in (
        judge.run(golden.rubric, golden.cases),
        jk.read_verdicts("scores.csv", judge, golden.rubric),
    ):
        assert [verdict.score for verdict in run.verdicts] == [truth(r["output"]) for r in rows]


def graded(good=300, bad=100, prefix="o"):
    """Outputs with a judge's scores from 1 to 5, of which only 5 means good."""
    rows = replies(good, bad, prefix=prefix)
    stars = [5 if truth(row["output"]) == "pass" else 1 + n % 4 for n, row in enumerate(rows)]
    Path("prompt.txt").write_text("Rate the reply from 1 to 5.")
    return pd.DataFrame(rows).assign(stars=stars)


DECLARED = {
    "judge": "theirs",
    "judge_prompt": "prompt.txt",
    "judge_model": "m-2026-01-01",
    "scores": {"quality": "stars"},
}


@pytest.mark.slow
def test_one_draw_makes_a_set_with_the_judge_ready_and_its_graded_scores_kept(cli):
    graded().to_csv("scored.csv", index=False)
    options = "--judge theirs --judge-prompt prompt.txt --judge-model m --score quality=stars"
    done = cli("draw", "scored.csv", SET, "--size", 60, *options.split(), "--json").json
    assert (done["cases"], done["scores_added"]) == (60, 60)
    (SET / "golden.toml").write_text((SET / "golden.toml").read_text().replace("TODO", "Done"))
    golden, judge = jk.GoldenSet.open(SET), jk.Judge.open("theirs", within=SET)
    assert [stratum.outputs for stratum in golden.draws[0].strata] == [25, 25, 25, 25, 300]
    assert "stars" not in (SET / "cases.jsonl").read_text()
    said = {(each.raw, each.score) for each in judge.run(golden.rubric, golden.cases).verdicts}
    assert said == {("1.0", "fail"), ("2.0", "fail"), *((f"{n}.0", "pass") for n in (3, 4, 5))}

    more = cli("draw", "scored.csv", SET, "--by", "theirs", "--size", 80, "--json").json
    assert (more["cases_added"], more["scores_added"], more["scores_known"]) == (20, 20, 60)
    for case in golden.reload().cases:
        golden.add_label(case.id, "quality", truth(case.output), rater="first")
    assert cli("tune", SET, "theirs").code == 0
    tuned = jk.Judge.open("theirs-tuned", within=SET).run(golden.rubric, golden.cases)
    assert [each.score for each in tuned.verdicts] == [truth(c.output) for c in golden.cases]


@pytest.mark.parametrize("columns", [["id", "output"], ["output"], ["id"]])
def test_scores_of_cases_that_a_drawn_set_lacks_are_passed_over_and_counted(columns):
    frame = graded()
    jk.draw(frame, make_set([]).path, by="stars", size=40)
    done = jk.import_cases(frame[[*columns, "stars"]], SET, **DECLARED)
    assert (len(done.golden.cases), done.scores_added, done.scores_passed_over) == (40, 40, 360)
    with pytest.raises(jk.InputError, match=r"judge=.theirs"):
        jk.import_cases(graded(prefix="other")[[*columns, "stars"]], SET, judge="theirs")


def test_a_paired_draw_keeps_both_releases_scores():
    old, new = (graded(good, 50 - good, name) for good, name in [(20, "old"), (40, "new")])
    old, new = (each.assign(input=[f"Question {n}" for n in range(50)]) for each in (old, new))
    golden = jk.draw(new, make_set([]).path, against=old, size=10, cuts=[5], **DECLARED).golden
    run = jk.Judge.open("theirs", within=SET).run(golden.rubric, golden.cases)
    assert [each.score for each in run.verdicts] == [truth(c.output) for c in golden.cases]
    assert len(golden.cases) == 20


def test_a_stray_score_on_the_criterions_own_scale_stays_unscored():
    frame = graded(6, 4).assign(stars=[1, 2, 3] * 3 + [-1])
    golden = jk.import_cases(frame, SET, levels=["1", "2", "3"], **DECLARED).golden
    (SET / "golden.toml").write_text((SET / "golden.toml").read_text().replace("TODO", "Done"))
    run = jk.Judge.open("theirs", within=SET).run(golden.reload().rubric, golden.cases)
    assert [each.score for each in run.verdicts] == ["1", "2", "3"] * 3 + [None]


def test_a_corrected_score_column_gets_cuts_of_its_own():
    frame = graded().assign(seconds=range(400))
    jk.draw(frame, make_set([]).path, size=30, **DECLARED | {"scores": {"quality": "seconds"}})
    golden = jk.draw(frame, SET, size=30, **DECLARED).golden
    run = jk.Judge.open("theirs", within=SET).run(golden.rubric, golden.cases)
    assert Counter(each.score == "pass" for each in run.verdicts) == {True: 22, False: 8}


@pytest.mark.parametrize("answers", [(0.2, 0.9), (0.9, 0.2)])
def test_two_differing_scores_for_one_output_are_no_verdict(outside, answers):
    def task(row):
        results = ([{"from_name": "rating", "value": {"number": each}}] for each in answers)
        return {"id": row["id"], "data": row, "predictions": [{"result": x} for x in results]}

    Path("new.json").write_text(json.dumps(list(map(task, replies(60, 0, prefix="n")))))
    result = jk.gate(*outside, "new.json", min_pass_rate=0.5).to_dict()
    assert (result["status"], result["criteria"]["quality"]["unscored"]) == ("undecided", 60)
