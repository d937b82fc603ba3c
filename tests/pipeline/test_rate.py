"""`rate`: better, worse or not clear; its alarm; and the labels that correct its difference."""

import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import judgekit as jk
from tests.judges import edit, edit_json, scripted
from tests.pipeline.releases import (
    SET,
    cases,
    figures,
    label,
    new_set,
    outputs,
    release,
    styled,
    write,
)
from tests.support import PAIRWISE, make_set, write_lines

BOTH = ("rate", SET, "rule", "--cases", "new.jsonl", "--against", "old.jsonl")


def compared(subject, old, new, **options):
    return jk.rate(*subject, cases(new), against=cases(old), **options)


def labelled_pair(old, new, size, **reading):
    golden, judge = new_set()
    old, new = write(old, new)
    jk.draw(new, SET, against=old, size=size, **reading)
    label(golden)
    jk.certify(golden, judge)
    return lambda **options: jk.rate(golden, judge, new, against=old, **options)


def chart(result):
    return {line.get_label(): list(line.get_ydata()) for line in jk.plot_rates(result).lines}


def test_without_an_alarm_it_is_never_red_and_a_rough_judge_corrects_nothing(rough, cli):
    write_lines("bad.jsonl", outputs("Bad", 10, 40))
    outcome = cli("rate", SET, "rule", "--cases", "bad.jsonl", "--json")
    found = outcome.json["criteria"]["quality"]
    assert (outcome.code, outcome.json["status"], found["pass_rate"]) == (0, "measured", 0.2)
    assert (found["corrected_pass_rate"], found["by_tag"]["odd"]["n"]) == (None, 25)


def test_a_fall_is_worse_by_any_judge_and_a_rise_is_better_only_by_a_certified_one(rough):
    high, low = outputs("High", 97, 3), outputs("Low", 19, 81)
    fall, rise = compared(rough, high, low), compared(rough, low, high)
    assert (figures(fall)["finding"], figures(fall)["raw_difference"]) == ("worse", -0.78)
    assert (figures(rise)["finding"], rise.reason.code) == ("unclear", "unconfirmed_change")
    assert fall.exit_code == 0
    sound = new_set(outputs("Labelled", 40, 20))
    jk.certify(*sound)
    assert figures(compared(sound, low, high))["finding"] == "better"


@pytest.mark.parametrize("earlier", ["previous", "baseline", "against"])
@pytest.mark.slow
def test_the_alarm_fires_on_a_clear_fall_and_never_claims_a_pass(rough, cli, earlier):
    command = ("rate", SET, "rule", "--max-drop", "0.05", "--junit", "j.xml", "--markdown", "m.md")
    write_lines("old.jsonl", outputs("Old", 180, 20))
    assert cli(*command, "--cases", "old.jsonl", "--save-baseline", "launch").code == 0
    since = {"baseline": ("--baseline", "launch"), "against": ("--against", "old.jsonl")}
    for good, code, status in ((176, 0, "no_clear_fall"), (120, 1, "red"), (120, 1, "red")):
        source = write_lines("new.jsonl", outputs("New", good, 200 - good))
        outcome = cli(*command, "--cases", source, *since.get(earlier, ()), "--json")
        assert (outcome.code, outcome.json["status"]) == (code, status)
        assert ElementTree.parse("j.xml").find("testsuite").get("failures") == str(code)
        assert not re.search("green|passed", Path("m.md").read_text() + Path("j.xml").read_text())


@pytest.mark.slow
def test_a_first_run_says_so_and_the_next_names_its_file_rate_and_new_failures(rough, cli):
    Path("monday").mkdir()
    write_lines("monday/out.jsonl", outputs("Old", 70, 30))
    write_lines("out.jsonl", outputs("New", 50, 50))
    command = ("rate", SET, "rule", "--max-drop", "0.05", "--markdown", "m.md", "--cases")
    assert cli(*command, "monday/out.jsonl", "--json").json["status"] == "measured"
    cli(*command, "out.jsonl")
    markdown = Path("m.md").read_text()
    assert f"`judgekit draw out.jsonl {SET} --size 60 --against monday/out.jsonl`" in markdown
    assert "| 50% (40% to 60%) | 70% (60% to 78%) |" in markdown
    page = jk.GateReport(rough[0], "reports/replies/rule/rate").worst_cases().markup
    assert set(re.findall(r"Question (\d+)", page)) == set(map(str, range(50, 70)))


def test_the_alarm_fires_on_a_tag_alone(rough):
    old, new = outputs("Old", 380, 20), release("New", [n >= 20 for n in range(400)])
    for rows in (old, new):
        rows[:20] = [row | {"tags": ["legal"]} for row in rows[:20]]
    found = figures(compared(rough, old, new, max_drop=0.05))
    assert (found["status"], found["finding"], found["fallen_tags"]) == (
        "red",
        "unclear",
        ["legal"],
    )


def test_a_judge_that_stops_answering_is_no_fall_and_no_all_clear(rough):
    new = [row | {"output": row["output"] + " garbled"} for row in outputs("New", 100)]
    result = compared(rough, outputs("Old", 100), new, max_drop=0.05)
    assert (result.exit_code, result.reason.code) == (3, "unscored_outputs")


@pytest.mark.parametrize("drop", [5, -0.1, float("nan")])
def test_a_fall_is_a_share(rough, drop):
    with pytest.raises(jk.InputError, match="max_drop"):
        jk.rate(*rough, [], max_drop=drop)


@pytest.mark.slow
def test_a_release_is_no_better_for_losing_its_bad_outputs():
    rated = labelled_pair(outputs("Old", 440, 160), outputs("New", 440, 11), size=100)
    result = rated()
    found = figures(result)
    assert (found["finding"], found["missing"], found["raw_difference"]) == ("unclear", 149, 0)
    assert result.reason.code == "missing_outputs"
    assert figures(rated(allow_missing=True))["finding"] == "better"


@pytest.mark.slow
def test_people_who_cannot_see_a_crash_do_not_make_it_a_rise():
    new = outputs("New", 200)
    new[:100] = [row | {"error": "Timeout"} for row in new[:100]]
    found = figures(labelled_pair(outputs("Old", 150, 50), new, size=200)())
    assert (found["finding"], found["difference"]) == ("worse", pytest.approx(-0.25))


@pytest.mark.slow
def test_the_history_and_its_chart_go_by_tag(rough):
    jk.rate(*rough, write_lines("v1.jsonl", outputs("One", 100)))
    result = jk.rate(*rough, write_lines("v2.jsonl", release("Two", [1, 0] * 50)))
    history = [(x["release"], x["pass_rate"]) for x in result.to_dict()["history"]]
    assert history == [("v1.jsonl", 1), ("v2.jsonl", 0.5)]
    assert chart(result) == {"All": [1, 0.5], "even": [1, 1], "odd": [1, 0]}
    assert not any(np.round(100 * jk.plot_rates(result).get_yticks(), 6) % 1)
    assert list(result.frame().pass_rate) == [0.5, 1, 0]
    assert chart(jk.rate(*rough, "v1.jsonl", against="v2.jsonl"))["All"] == [0.5, 1]


@pytest.mark.slow
def test_people_overrule_a_judge_that_likes_the_new_style_and_the_chart_follows_them():
    result = labelled_pair(*styled(0), size=300)()
    found = figures(result)
    assert (found["finding"], found["raw_difference_ci"][0] > 0) == ("worse", True)
    before, after = (np.mean([" good" in row["output"] for row in rows]) for rows in styled(0))
    assert (found["difference"], found["difference_labels"]) == (pytest.approx(after - before), 600)
    assert chart(result) == {"All": pytest.approx([before, after])}


@pytest.mark.parametrize("stale", ["edited", "expired", "relabelled", "never calibrated"])
def test_a_stale_judge_is_refused(rough, cli, stale):
    golden, certificate = rough[0], Path(SET, "certificates/rule.json")
    {
        "edited": lambda: edit(golden.path / "judges/rule.py", "failed", "ed"),
        "expired": lambda: edit_json(certificate, date="2020-01-01"),
        "relabelled": lambda: golden.decide("cq0", "quality", "fail", reason="No."),
        "never calibrated": certificate.unlink,
    }[stale]()
    write(*styled(0, 10))
    refused = cli(*BOTH, "--json")
    assert (refused.code, "judgekit calibrate" in refused.json["next_step"]) == (3, True)


def test_another_judges_verdicts_and_other_bad_input_are_refused(rough, cli):
    write(*styled(0, 10))
    other = scripted({}, "rule").run(rough[0].rubric, jk.read_cases("new.jsonl")).save("v.jsonl")
    assert cli("rate", SET, "rule", "--verdicts", other).code == 3
    assert cli("rate", SET, "rule", "--verdicts", "new.jsonl").code == 2
    assert cli("rate", SET, "rule").code == 2
    assert cli(*BOTH, "--sample", 5).code == cli(*BOTH, "--baseline", "launch").code == 2
    with pytest.raises(jk.InputError, match="regress"):
        jk.rate(make_set([], rubric=PAIRWISE, path="golden/pairs"), rough[1], [])


@pytest.mark.slow
def test_it_never_asks_for_more_labels_than_there_are_outputs(rough):
    assert compared(rough, *styled(0, 25)).reason.facts["draw"]["size"] == 25
    all_labelled = labelled_pair(outputs("Old", 30, 10), outputs("New", 28, 12), size=40)
    assert all_labelled().reason.code == "few_outputs"


@pytest.mark.slow
@pytest.mark.parametrize("given", ["cases", "verdicts"])
def test_the_advice_leads_from_the_judges_wrong_answer_to_the_right_one(rough, cli, given):
    files, reading = ["old one.csv", "new one.csv"], ["--map", "output=the reply"]
    for file, rows in zip(files, styled(1, 600), strict=True):
        pd.DataFrame(rows).rename(columns={"output": "the reply"}).to_csv(file, index=False)
    if given == "verdicts":
        for file in files:
            cli("run", SET, "rule", "--cases", file, *reading, "--out", f"{file}.jsonl")
        files, reading = [f"{file}.jsonl" for file in files], []
    command = (
        "rate",
        SET,
        "rule",
        f"--{given}",
        files[1],
        "--against",
        files[0],
        *reading,
        "--json",
    )
    found = cli(*command).json
    assert found["criteria"]["quality"]["raw_difference_ci"][0] > 0
    for _ in range(5):
        draw, calibrate = map(shlex.split, re.findall("`judgekit (.+?)`", found["next_step"]))
        assert cli(*draw).code == 0
        assert cli(*command).json["reason"]["code"] == "unfinished_labels"
        label(rough[0])
        cli(*calibrate, "--no-report")
        if not (found := cli(*command).json)["reason"]:
            break
    assert found["criteria"]["quality"]["finding"] == "worse"


@pytest.mark.slow
@pytest.mark.parametrize(("level", "finding"), [("pass", "better"), ("fail", "worse")])
def test_there_is_no_finding_that_a_dispute_could_overturn(level, finding):
    """People pass 120 of 200 old outputs and 80 new ones, and split on 80 more of the new."""
    golden, judge = new_set()
    rows = np.arange(200)
    old, new = write(release("Old", rows < 120), release("New", rows < 80, rows < 160))
    jk.draw(new, SET, against=old, size=100)
    label(golden)
    split = [case for case in golden.cases if "bad, passed" in case.output]
    for case in split:
        golden.add_label(case.id, "quality", "pass", rater="ben")
    jk.certify(golden, judge)

    def still_open(needs):
        result = jk.rate(golden, judge, new, against=old)
        low, high = figures(result)["difference_ci"]
        return low < -0.2 and high > 0.2 and result.reason.facts["needs"] == needs

    assert still_open("settle")
    for case in split:
        golden.decide(case.id, "quality", level, reason="Talked over.")
    assert still_open("certify")
    jk.certify(golden, judge)
    assert figures(jk.rate(golden, judge, new, against=old))["finding"] == finding


def agent_runs(name, *, ids, wording="Refund"):
    def messages(n):
        return [
            {"role": "system", "content": f"You are {name}."},
            {"role": "user", "content": f"{wording} order {n}."},
            {"role": "assistant", "content": f"{name} {n} is {'good' if n % 3 else 'bad, failed'}"},
        ]

    rows = [{"id": f"{ids}{n}", "messages": messages(n)} for n in range(60)]
    return rows[::-1] if name == "new" else rows


@pytest.mark.parametrize(
    ("ids", "wording", "paired"),
    [("n", "Refund", True), ("o", "Please refund", True), ("n", "Please refund", False)],
    ids=["by request", "by id", "by nothing"],
)
@pytest.mark.slow
def test_conversations_are_paired(ids, wording, paired):
    runs = agent_runs("old", ids="o"), agent_runs("new", ids=ids, wording=wording)
    found = figures(labelled_pair(*runs, size=20, columns={"messages": "messages"})())
    assert (found["paired"], np.ptp(found["raw_difference_ci"]) < 0.15) == (paired, paired)


def test_a_few_shared_inputs_make_neither_pairs_nor_missing_outputs(rough):
    old, new = styled(0, 100)
    found = figures(compared(rough, old[:55], new[45:]))
    assert (found["paired"], found["missing"]) == (False, 0)


@pytest.mark.slow
def test_labels_that_the_judge_was_tuned_on_do_not_count_and_more_are_asked_for():
    golden, judge = new_set(outputs("Labelled", 10, 10))
    old, new = write(*styled(0, 100))
    drawn = jk.draw(new, SET, against=old, size=20).golden.cases[20:]
    label(golden)
    taught = judge.edited(name="taught", tuned_on=[case.id for case in drawn])
    jk.certify(golden, taught)
    result = jk.rate(golden, taught, new, against=old)
    assert (figures(result)["difference"], result.reason.facts["draw"]["size"]) == (None, 80)


@pytest.mark.slow
def test_a_judge_that_was_fitted_on_the_labels_does_not_narrow_the_interval():
    # Where every case has this reference, the fit gets a signal in code that is always right.
    golden, judge = new_set()
    old, new = write(*([row | {"reference": "good"} for row in rows] for rows in styled(0)))
    jk.draw(new, SET, against=old, size=40)
    label(golden)
    jk.tune(golden, judge)
    fitted = jk.Judge.open("rule-tuned", within=SET)
    jk.certify(golden, fitted)
    found = figures(jk.rate(golden, fitted, new, against=old))
    assert found["difference_ci"] == pytest.approx(found["labels_only_difference_ci"])


@pytest.mark.slow
def test_an_outside_judges_advised_draw_brings_its_scores_along(cli):
    old, new = styled(0, 30)
    for name, rows in (("old.csv", old), ("new.csv", [*old[:5], *new[5:]])):
        table = pd.DataFrame(rows).rename(columns={"output": "reply"})
        table["said"] = np.where(table.reply.str.endswith("passed"), "pass", "fail")
        table.to_csv(name, index=False)
    golden = make_set([])
    Path("prompt.txt").write_text("Is it right?")
    outside = {"judge": "theirs", "judge_prompt": "prompt.txt", "judge_model": "m"}
    reading = {"columns": {"output": "reply"}, "scores": {"quality": "said"}}
    jk.draw("old.csv", SET, size=20, **outside, **reading)
    label(golden)
    jk.certify(golden, jk.Judge.open("theirs", within=SET))
    command = ("rate", SET, "theirs", "--verdicts", "new.csv", "--against", "old.csv", "--json")
    draw, calibrate = map(
        shlex.split, re.findall("`judgekit (.+?)`", cli(*command).json["next_step"])
    )
    assert cli(*draw).err == ""
    label(golden)
    cli(*calibrate, "--no-report")
    assert cli(*command).json["criteria"]["quality"]["difference_labels"] == 60
