"""Night after night: one history, baselines, reports and the documented workflows."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import judgekit as jk
from tests.judges import edit, labelled_set, replies, scripted
from tests.pages import commands, examples, text_of
from tests.pipeline.releases import SET, cases, figures, files_in, outputs, release
from tests.release.facts import released
from tests.support import PASS_FAIL, read_lines, write_lines


def gate(subject, rows, **options):
    return jk.gate(*subject, cases(rows), min_pass_rate=0.3, **options)


def moved(result, criterion="quality"):
    """The judge's clear changes in points, by tag. The whole has the tag ""."""
    return {tag: round(100 * x.value) for tag, x in result.criteria[criterion].change.moved.items()}


def night(name, odd_failures, even_failures=10):
    failing = {*range(1, 2 * odd_failures, 2), *range(0, 2 * even_failures, 2)}
    return release(name, [n not in failing for n in range(400)])


def test_only_a_change_beyond_noise_is_named(sound):
    assert gate(sound, night("A", 4), save_baseline="launch").baseline is None
    assert gate(sound, night("B", 6, 7)).changes == []
    assert gate(sound, night("S", 150), sample=40).sampled
    fall = gate(sound, night("C", 24, 0))
    assert (moved(fall)["odd"], "fell 9 points on odd" in fall.changes[-1]) == (-9, True)
    assert moved(gate(sound, night("D", 24), baseline="launch"))["odd"] == -10
    with pytest.raises(jk.InputError, match="launch"):
        gate(sound, night("D", 24), baseline="lunch")


@pytest.mark.parametrize("command", [gate, lambda subject, rows: jk.rate(*subject, cases(rows))])
def test_checking_the_same_outputs_again_changes_nothing(sound, command):
    command(sound, outputs("Old", 50, 50))
    first = command(sound, outputs("New", 80, 20))
    logs = {name: data for name, data in files_in("reports").items() if "verdicts" not in name.name}
    again = command(sound, outputs("New", 80, 20)[::-1])
    assert moved(first)[""] == 30
    assert (again.changes, len(again.history)) == (first.changes, 2)
    assert all(name.read_bytes() == data for name, data in logs.items() if name.suffix == ".jsonl")


def test_both_commands_share_a_history_and_rate_moves_no_gates_baseline(sound):
    gate(sound, outputs("A", 90, 10))
    before = files_in("reports/replies/rule/gate"), files_in(SET)
    jk.rate(*sound, cases(outputs("B", 20, 80)))
    assert (files_in("reports/replies/rule/gate"), files_in(SET)) == before
    result = gate(sound, outputs("C", 88, 12))
    assert result.changes == []
    # The release that it was held against comes just before it.
    assert [point.rate.value for point in result.history] == [0.2, 0.9, 0.88]


def test_a_gate_is_red_on_a_clear_fall_though_it_clears_its_threshold(sound):
    assert gate(sound, outputs("Old", 195, 5), max_drop=0.05).status == "green"
    assert gate(sound, outputs("New", 150, 50), max_drop=0.05).status == "red"
    assert gate(sound, outputs("New", 150, 50), max_drop=0.25).status == "green"


def test_another_judges_run_is_not_compared(sound):
    golden, _ = sound
    gate(sound, outputs("Old", 195, 5), save_baseline="launch")
    edit(golden.path / "judges/rule.py", "Hmm.", "Hm.")
    subject = golden, jk.Judge.open("rule", within=SET)
    jk.certify(*subject)
    result = gate(subject, outputs("New", 150, 50))
    assert (result.changes, len(result.history), len(result.warnings)) == ([], 1, 1)
    result = gate(subject, outputs("New", 150, 50), baseline="launch", max_drop=0.05)
    assert (result.status, result.reason.code) == ("undecided", "unusable_baseline")


@pytest.fixture
def two_criteria():
    golden = labelled_set(replies(40, 20), rubric=PASS_FAIL + PASS_FAIL.replace("quality", "tone"))
    for rater in golden.raters():
        labels = read_lines(golden.labels_file(rater))
        write_lines(golden.labels_file(rater), labels + [x | {"criterion": "tone"} for x in labels])
    jk.certify(golden, scripted({}))
    return golden, scripted({})


@pytest.mark.parametrize("named", [None, "launch"])
@pytest.mark.slow
def test_gating_one_criterion_keeps_the_others_baseline(two_criteria, named):
    for n, criterion in enumerate(("quality", "tone", "tone", "tone")):
        gate(two_criteria, replies(100, 0, prefix=f"a{n}"), criteria=criterion, save_baseline=named)
    for criterion in ("quality", "tone"):
        rows = replies(60, 40, prefix=criterion)
        result = gate(two_criteria, rows, criteria=criterion, baseline=named)
        assert moved(result, criterion) == {"": -40}


def test_every_output_needs_a_verdict_on_every_criterion(two_criteria):
    golden, judge = two_criteria
    run = judge.run(golden.rubric, cases(replies(8, 2, prefix="n")))
    kept = [v for v in run.verdicts if v.criterion == "quality" or v.score == "pass"]
    with pytest.raises(jk.InputError, match="n8, n9"):
        jk.gate(golden, judge, jk.Run(run.judge, kept), min_pass_rate=0.7)


def grouped_outputs(random, name, shape, rate):
    """20 groups of 10, correlated 0.5. Copies are wholly alike, and name no group."""
    copies = 10 if shape == "copies" else 1
    if shape == "copies":
        passed = np.repeat(random.random(20) < rate, 10)
    else:
        passed = random.random(200) < np.repeat(random.beta(rate, 1 - rate, 20), 10)
    return [
        {
            "id": n if shape == "same inputs" else f"{name}-{n}",
            "input": f"Question {n if shape == 'same inputs' else (name, n // copies)}?",
            "output": f"Reply {name}-{n // copies} {'passed' if ok else 'failed'}.",
            "group": None if shape == "copies" else f"{name}-{n // 10}",
        }
        for n, ok in enumerate(passed)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["fresh inputs", "same inputs", "copies"])
def test_among_groups_noise_is_rarely_a_change_and_a_large_one_is_found(sound, shape):
    def changes(rates):
        nights = (grouped_outputs(random, f"{rates[1]}-{n}", shape, x) for n, x in enumerate(rates))
        return [bool(gate(sound, rows).changes) for rows in nights][1:]

    random = np.random.default_rng(0)
    # At 5%, more than 7 of 60 happens once in a hundred. Ignoring the groups gives about 25.
    assert sum(changes([0.8] * 61)) <= 7
    assert np.mean(changes([0.9, 0.4] * 6)) >= 0.7


@pytest.mark.slow
@pytest.mark.parametrize(("name", "golden"), [("workspace", "curated"), ("workspace-2", "drawn")])
def test_what_earlier_releases_stored_still_opens(name, golden, tmp_path):
    with released(name, tmp_path):
        subject = (
            jk.GoldenSet.open(f"golden/{golden}"),
            jk.Judge.open("chat", within=f"golden/{golden}"),
        )
        folder = Path(f"reports/{golden}/chat/gate")
        stored = json.loads((folder / "result.json").read_text())
        [(criterion, rates)] = stored["criteria"].items()
        report = jk.GateReport(subject[0], folder)
        assert list(report.result.criteria[criterion].rate.raw) == rates["rate"]["raw"]
        assert all(each().markup for each in (report.summary, report.trend, report.worst_cases))

        run = jk.Run.load(folder / "verdicts.jsonl")
        [baseline] = (subject[0].path / "baselines").glob("*.json")
        old = json.loads(baseline.read_text())["criteria"][criterion]["rate"]["raw"][0]
        result = jk.rate(*subject, run, baseline=baseline.stem)
        found = result.to_dict()["criteria"][criterion]
        assert found["raw_difference"] == pytest.approx(rates["rate"]["raw"][0] - old)
        trend = {line["rate"][0] for line in read_lines(folder / "trend.jsonl")}
        assert trend <= {point.rate.value for point in result.history}


@pytest.mark.slow
def test_an_earlier_result_gets_no_report(sound):
    green, _ = (gate(sound, outputs("New", n, 10 - n)) for n in (9, 0))
    with pytest.raises(jk.InputError):
        jk.gate_report(sound[0], green)


@pytest.mark.slow
def test_the_report_shows_unscored_and_empty_outputs(sound):
    rows = outputs("New", 0, 10)
    rows[0]["output"], rows[1]["output"] = "This is garbled.", ""
    assert figures(gate(sound, rows))["unscored"] == 1
    shown = jk.GateReport(sound[0], "reports/replies/rule/gate").worst_cases().markup
    assert re.search("<b>q0</b> <span>unscored", shown) and "<b>q1</b> <span>no reply" in shown


def files_under(patterns):
    found = (file for pattern in patterns.split() for file in Path().glob(pattern))
    return {file.as_posix(): file.read_text(encoding="utf-8") for file in found}


def run_night(cli, rows, cache):
    """The scheduled job on a fresh checkout. Gives its commands' exit codes and its artifact."""
    shutil.rmtree("reports", ignore_errors=True)
    write_lines("outputs.jsonl", rows)
    workflow = yaml.safe_load(
        examples(text_of("docs/pipeline.md"), "yaml")[0].replace("gpt", "rule")
    )
    codes, artifact = [], {}
    for step in workflow["jobs"]["outputs"]["steps"]:
        condition, action = step.get("if", ""), step.get("uses", "").partition("@")[0]
        if any(codes) and "always()" not in condition:
            continue
        if action == "actions/cache/restore":
            for name, text in cache.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_text(text, encoding="utf-8")
        elif action == "actions/cache/save":
            cache.clear()
            cache |= files_under(step["with"]["path"])
        elif action == "actions/upload-artifact":
            artifact = files_under(step["with"]["path"])
        codes += [cli(*command).code for command in commands(step.get("run", ""))]
    return codes, artifact


@pytest.mark.slow
def test_what_the_documented_workflow_shows_and_keeps_night_after_night(sound, cli):
    cache = {}

    def nightly(name, good):
        rows = [
            row | {"input": f"SECRET {row['input']}"} for row in outputs(name, good, 200 - good)
        ]
        codes, artifact = run_night(cli, rows, cache)
        summaries = [Path(file).read_text() for file in ("rate.md", "gate.md")]
        kept = "".join([*artifact.values(), *cache.values(), *summaries])
        assert not re.search("SECRET|is bad", kept), "no text leaves the job"
        return codes, "".join(artifact.values())

    assert nightly("Monday", 190)[0] == [0, 0]
    codes, page = nightly("Tuesday", 100)
    assert (codes, "-45.0" in page) == ([1, 1], True)
    remembered = dict(cache)
    edit(sound[0].path / "judges/rule.py", "Hmm.", "Hm.")
    assert (*nightly("Wednesday", 200), cache) == ([3, 3], "", remembered)
