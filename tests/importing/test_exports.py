import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import judgekit as jk
from judgekit.importing.scores import read_scores, stored_scores
from tests.support import PROJECT, make_set, write_lines

SET = "golden/replies"


@pytest.fixture
def judge():
    Path("prompt.txt").write_text("Is it right?")
    return {"judge": "theirs", "judge_prompt": "prompt.txt"}


def write(document):
    Path("export.json").write_text(json.dumps(document))
    return "export.json"


def labels(golden):
    return {
        (rater, golden.case(case).output): label.level
        for rater in golden.raters()
        for (case, _), label in golden.labels(rater).items()
    }


def test_promptfoo_rows_without_assertions_have_no_verdicts(shared):
    cases, scores = read_scores(
        shared / "exports/promptfoo/output.json", columns={"tags": "vars.language"}
    )
    assert (len(cases), len({case.group for case in cases}), scores) == (8, 4, [])
    assert cases[0].texts == {
        "input": "Rephrase this in French: I'm hungry",
        "output": "J'ai faim.",
    }
    assert (cases[0].tags, cases[0].generator) == (("French",), "openai:gpt-4o-mini")
    assert not cases[0].model_extra


def test_a_rating_in_promptfoo_is_a_label_and_leaves_the_verdict_alone(judge):
    verdict = {"pass": True, "score": 1, "assertion": {"type": "llm-rubric", "provider": "m"}}
    rating = {"pass": False, "score": 0, "assertion": {"type": "human"}}
    rows = [
        {
            "response": {"output": "x"},
            "gradingResult": {"pass": False, "componentResults": [verdict, rating]},
        },
        {"error": "timed out"},
    ]
    make_set([])
    with pytest.warns(jk.JudgekitWarning, match="1 row with no output"):
        imported = jk.import_cases(
            write({"results": {"results": rows}}), SET, rater="first", **judge
        )
    assert labels(imported.golden) == {("first", "x"): "fail"}
    assert [(s.metric, s.passed) for s in stored_scores(imported.golden, "theirs")] == [
        ("llm-rubric", True)
    ]


@pytest.mark.parametrize("suffix", ["json", "eval"])
def test_inspect_logs(shared, suffix):
    [case], [score] = read_scores(shared / f"exports/inspect_ai/model_graded_fact.{suffix}")
    assert (case.id, case.input[:10], case.output[:3]) == ("1", "Hey there,", "Yo,")
    assert (score.metric, score.value, score.model) == (
        "model_graded_fact",
        "C",
        "openai/gpt-4o-mini",
    )


def test_inspect_epochs_attachments_and_several_values():
    samples = [
        {
            "id": "q",
            "epoch": epoch,
            "input": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
            ],
            "output": {"completion": "attachment://1"},
            "attachments": {"1": f"Hello {epoch}"},
            "scores": {"panel": {"value": {"tone": 1, "facts": float("nan")}}},
        }
        for epoch in (1, 2)
    ]
    cases, scores = read_scores(write({"eval": {"task": "t"}, "samples": samples}))
    assert [(c.id, c.group, c.output) for c in cases] == [
        ("q", "q", "Hello 1"),
        ("q#2", "q", "Hello 2"),
    ]
    assert cases[0].input == "system: Be brief.\n\nuser: Hi"
    assert [(s.metric, s.value, bool(s.problem)) for s in scores[:2]] == [
        ("panel.tone", 1, False),
        ("panel.facts", None, True),
    ]


def test_deepeval_verdicts_are_never_labels(shared, judge):
    path = shared / "exports/deepeval/test_run_sample.json"
    make_set([])
    plain = jk.import_cases(path, SET)
    assert (plain.cases_added, plain.labels_added, plain.verdicts_left) == (1, 0, 2)
    assert 'judge="NAME", judge_prompt="FILE"' in str(plain)
    with pytest.raises(jk.InputError, match="never labels"):
        jk.import_cases(path, SET, labels={"quality": "Faithfulness"})
    with pytest.raises(jk.InputError, match='"CRITERION": "METRIC"'):
        jk.import_cases(path, SET, **judge)
    kept = jk.import_cases(path, SET, scores={"quality": "Faithfulness"}, **judge)
    [score] = stored_scores(kept.golden, "theirs")
    assert (score.value, score.passed, score.model) == (0.45, False, "gpt-5.4")


def test_deepeval_classifications_and_expectations_are_verdicts():
    test = {
        "actualOutput": "x",
        "metricsData": [],
        "expectationsData": {"success": False, "score": 0.5},
        "classifications": [
            {"name": "Tone", "label": "rude", "expectedLabel": "rude", "success": True},
            {"name": "Topics", "label": "tax", "evaluationModel": "m"},
            {"name": "Topics", "label": "fees"},
            {"name": "Refusal", "error": "timed out", "success": False},
        ],
    }
    _, scores = read_scores(write({"testCases": [test]}))
    assert [(s.metric, s.value, s.passed, s.model, s.problem) for s in scores] == [
        ("Expectations", 0.5, False, None, None),
        ("Tone", "rude", None, None, None),
        ("Topics", "fees, tax", None, "m", None),
        ("Refusal", None, None, None, "timed out"),
    ]


def test_older_deepeval_layouts():
    exchanges = [{"input": "Hi", "actualOutput": "Hello"}, {"input": "Why?", "actualOutput": "So"}]
    test = {"testCases": exchanges, "metricsMetadata": [{"metric": "Memory", "score": 1}]}
    [case], [score] = read_scores(write({"conversationalTestCases": [test]}))
    assert case.output == "user: Hi\n\nassistant: Hello\n\nuser: Why?\n\nassistant: So"
    assert (score.metric, score.value) == ("Memory", 1)


@pytest.mark.parametrize(
    ("results", "threshold", "lower_is_better"),
    [
        ([(0.0, True)], 0.5, True),
        ([(0.9, False)], 0.5, True),
        ([(0, True), (1, False)], 0, True),
        ([(0.1, True), (0.8, False)], None, True),
        ([(0.9, True), (0.1, False)], 0.5, None),
        ([(0.5, True)], 0.5, None),
        ([(0.1, True), (0.9, True), (0.8, False)], None, None),
    ],
)
def test_a_metrics_direction_is_told_from_the_tools_own_verdicts(
    judge, results, threshold, lower_is_better
):
    metrics = [{"score": score, "success": success} for score, success in results]
    metrics.append({"score": 0, "success": False, "error": "timed out"})
    tests = [
        {"actualOutput": f"{row}", "metricsData": [{"name": "Bias", "threshold": threshold} | it]}
        for row, it in enumerate(metrics)
    ]
    make_set([])
    golden = jk.import_cases(write({"testCases": tests}), SET, judge_model="m", **judge).golden
    assert {(s.lower_is_better, s.threshold) for s in stored_scores(golden, "theirs")} == {
        (lower_is_better, threshold if lower_is_better else None)
    }


def test_label_studio_sample(shared):
    golden = jk.import_cases(
        shared / "exports/label_studio/csv_test_history.json",
        SET,
        columns={"output": "text"},
        levels=["Negative", "Positive"],
    ).golden
    [rater] = golden.raters()
    assert golden.labels(rater)["6141", "sentiment"].level == "Positive"


def test_label_studio_keeps_raters_and_predictions_apart(judge):
    def answer(choice, **rest):
        return {"result": [{"from_name": "ok", "value": {"choices": [choice]}}], **rest}

    task = {
        "id": 1,
        "data": {"reply": "x"},
        "annotations": [
            answer("Fail", completed_by=1),
            answer("Pass", completed_by={"id": 2, "email": "second@example.org"}),
            answer("Pass", completed_by=3, was_cancelled=True),
        ],
        "predictions": [answer("Pass", model_version="m-1", score=0.3)],
    }
    make_set([])
    golden = jk.import_cases(write([task]), SET, columns={"output": "data.reply"}, **judge).golden
    assert labels(golden) == {("user-1", "x"): "fail", ("second@example.org", "x"): "pass"}
    assert [(s.value, s.model) for s in stored_scores(golden, "theirs")] == [("Pass", "m-1")]


def test_a_damaged_export_is_refused():
    with pytest.raises(jk.InputError, match="item 1: not laid out as promptfoo"):
        jk.read_cases(write({"results": {"results": [3]}}))
    with pytest.raises(jk.InputError, match="item 1: not laid out as DeepEval"):
        jk.read_cases(write({"testCases": [{"metricsData": [{"name": None}]}]}))
    Path("cut.eval").write_bytes(b"PK\x03\x04")
    with pytest.raises(jk.InputError, match="not a whole Inspect log"):
        jk.read_cases("cut.eval")


def follow_recipe(cli, heading):
    """Run the commands under a heading of the manual."""
    manual = (PROJECT / "docs/importing.md").read_text(encoding="utf-8")
    commands = manual.split(f"### {heading}\n")[1].split("```")[1].removeprefix("sh")
    for command in commands.replace("\\\n", " ").strip().splitlines():
        outcome = cli(*shlex.split(command)[1:])
        assert outcome.code == 0, outcome.err
    return jk.GoldenSet.open(SET)


def test_the_langfuse_recipe(cli, judge):
    observations = {
        "id": ["o1", "o2", "o3"],
        "traceId": ["t1", "t2", "t2"],
        "parentObservationId": [None, "", "o2"],
        "input": '{"question": "Why?"}',
        "output": ['{"answer": "x"}', '{"answer": "y"}', '["a passage"]'],
    }
    pd.DataFrame(observations).to_csv("observations.csv", index=False)
    header = [
        "id",
        "traceId",
        "name",
        "value",
        "stringValue",
        "comment",
        "source",
        "authorUserName",
    ]
    scores = [
        ["s1", "t2", "quality", 0, "fail", "Wrong.", "ANNOTATION", "first"],
        ["s2", "t2", "quality", 0.9, None, "Looks fine.", "EVAL", None],
        ["s3", "t1", "tone", 1, "warm", None, "ANNOTATION", "first"],
    ]
    pd.DataFrame(scores, columns=header).to_csv("scores.csv", index=False)
    make_set([])
    golden = follow_recipe(cli, "Langfuse")
    assert golden.case("t1").texts == {"input": "Why?", "output": "x"}
    assert labels(golden) == {("first", "y"): "fail"}
    [score] = stored_scores(golden, "theirs")
    assert (score.case, score.value, score.explanation) == ("t2", 0.9, "Looks fine.")


def test_the_langsmith_recipe(cli, judge):
    experiment = {
        "inputs.question": "Why?",
        "outputs.answer": ["x", "y"],
        "reference.answer": "z",
        "feedback.correctness": [1.0, None],
        "id": ["r1", "r2"],
    }
    pd.DataFrame(experiment).to_csv("experiment.csv")
    feedback = [
        {"id": "f", "run_id": run, "key": "correctness", "score": 0, "feedback_source": source}
        for run, source in [
            ("r1", {"type": "app", "user_name": "first"}),
            ("r2", {"type": "model"}),
        ]
    ]
    write_lines("feedback.jsonl", feedback)
    make_set([])
    golden = follow_recipe(cli, "LangSmith")
    assert golden.case("r1").texts == {"input": "Why?", "reference": "z", "output": "x"}
    assert labels(golden) == {("first", "x"): "fail"}
    assert [score.value for score in stored_scores(golden, "theirs")] == [1, None]
