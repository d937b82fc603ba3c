import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import judgekit as jk
from judgekit.importing.scores import stored_scores
from tests.importing.scores import read_scores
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
    ]
    make_set([])
    imported = jk.import_cases(write({"results": {"results": rows}}), SET, rater="first", **judge)
    assert labels(imported.golden) == {("first", "x"): "fail"}
    assert [(s.metric, s.passed) for s in stored_scores(imported.golden, "theirs")] == [
        ("llm-rubric", True)
    ]


def promptfoo(*components_by_row):
    rows = [
        {"response": {"output": f"{row}"}, "gradingResult": {"componentResults": components}}
        for row, components in enumerate(components_by_row)
    ]
    return write({"results": {"results": rows}})


def rubric(words):
    return {"pass": True, "score": 1, "assertion": {"type": "llm-rubric", "value": words}}


@pytest.mark.parametrize("listed_again", [[], [rubric("Kind")]])
def test_promptfoos_assertions_in_a_set_are_read_once(listed_again):
    together = {
        "pass": True,
        "componentResults": [rubric("Kind")],
        "metadata": {"assertionSet": {"type": "assert-set", "metric": "manners"}},
    }
    _, scores = read_scores(promptfoo([together, *listed_again]))
    assert [score.metric for score in scores] == ["manners", "llm-rubric"]


def test_promptfoos_different_rubrics_never_share_a_name():
    both = [rubric("Kind"), rubric("Right")]
    _, scores = read_scores(promptfoo(both, both))
    assert [score.metric for score in scores] == ["llm-rubric", "llm-rubric-2"] * 2
    kind, right, right_alone = (s.metric for s in read_scores(promptfoo(both, both[1:]))[1])
    assert right == right_alone and "Right" in right and "Kind" in kind


CRASHES = {
    "promptfoo": {
        "results": {
            "results": [
                {"prompt": {"raw": "A"}, "response": {"output": "x"}, "error": "Not kind"},
                {"prompt": {"raw": "B"}, "error": "timed out", "failureReason": 2},
                {"prompt": {"raw": "C"}, "response": {"output": "Half", "error": "cut off"}},
            ]
        }
    },
    "Inspect": {
        "status": "error",
        "eval": {"task": "t", "dataset": {"sample_ids": [1, 2, 3]}},
        "samples": [
            {"id": 1, "input": "A", "output": {"completion": "x"}},
            {"id": 2, "input": "B", "output": {"completion": "Half"}, "error": {"message": "Oh"}},
        ],
    },
    "DeepEval": {
        "testCases": [{"input": "A", "actualOutput": "x"}, {"input": "B"}, {"input": "C"}]
    },
}


@pytest.mark.parametrize("columns", [{}, {"messages": "messages"}])
@pytest.mark.parametrize("tool", CRASHES)
def test_a_crashed_row_is_kept_with_its_error_and_no_output(tool, columns):
    cases = jk.read_cases(write(CRASHES[tool]), columns=columns)
    assert [(case.output, case.crashed) for case in cases] == [("x", False), *[("", True)] * 2]


def test_a_score_that_inspects_operator_zeroed_is_no_label(judge):
    def sample(name, **edit):
        history = [{"value": "C"}, {"value": "I", "provenance": {"author": "first"}, **edit}]
        scores = {"quality": {"value": "I", "history": history}}
        return {"id": name, "output": {"completion": name}, "scores": scores}

    make_set([])
    log = {"eval": {"task": "t"}, "samples": [sample("read"), sample("cut", reason="zeroed")]}
    golden = jk.import_cases(write(log), SET, rename={"I": "fail"}, judge_model="m", **judge).golden
    assert labels(golden) == {("first", "read"): "fail"}
    assert [score.value for score in stored_scores(golden, "theirs")] == ["C", "C"]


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
    with pytest.raises(jk.InputError, match=r"test_run_sample\.json"):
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


def test_deepevals_tests_as_entries_keep_both_kinds_of_context():
    entry = {"actualOutput": "x", "retrievalContext": ["A", "B"], "context": ["B", "C"]}
    [case] = jk.read_cases(write({"cases": [{"entry": entry}]}))
    assert case.texts == {"context": "A\n\nB\n\nC", "output": "x"}


def test_a_metric_whose_low_values_pass_is_not_inverted_by_levels_named_0_and_1(judge):
    tests = [
        {
            "actualOutput": f"{score}",
            "metricsData": [
                {"name": "Bias", "threshold": 0.5, "score": score, "success": not score}
            ],
        }
        for score in (0, 1)
    ]
    make_set([], rubric='[criteria.quality]\ndefinition = "Fair."\nlevels = {0 = "No", 1 = "Yes"}')
    golden = jk.import_cases(write({"testCases": tests}), SET, judge_model="m", **judge).golden
    run = jk.Judge.open("theirs", within=golden.path).run(golden.rubric, golden.cases)
    assert [verdict.score for verdict in run.verdicts] == ["1", "0"]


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


def answer(choice, origin="manual", **rest):
    return {
        "result": [{"from_name": "ok", "value": {"choices": [choice]}, "origin": origin}],
        **rest,
    }


def test_an_annotation_that_a_prediction_filled_in_is_no_label():
    annotations = [
        answer("Pass", parent_prediction=7),
        answer("Pass", "prediction"),
        answer("Fail", "prediction-changed"),
        answer("Fail", parent_prediction=None),
    ]
    tasks = [
        {"id": row, "data": {"output": f"{row}"}, "annotations": [each]}
        for row, each in enumerate(annotations)
    ]
    make_set([])
    imported = jk.import_cases(write(tasks), SET, rater="first")
    assert labels(imported.golden) == {("first", "3"): "fail"}
    assert "3 annotations" in str(imported)


def test_a_task_without_annotations_is_read_and_an_embedded_prediction_is_no_label():
    tasks = [
        {"id": 1, "data": {"output": "x"}, "predictions": []},
        {"id": 2, "data": {"output": "y"}, "annotations": [answer("pass", prediction={"id": 4})]},
    ]
    imported = jk.import_cases(write(tasks), SET)
    assert (imported.cases_added, imported.labels_added) == (2, 0)


def test_two_model_versions_are_never_one_judge(judge):
    predictions = [answer("Pass", model_version="v1"), answer("Fail", model_version="v10")]
    path = write(
        [{"id": 1, "data": {"output": "x"}, "annotations": [], "predictions": predictions}]
    )
    make_set([])
    with pytest.raises(jk.InputError, match="v1, v10"):
        jk.import_cases(path, SET, **judge)
    golden = jk.import_cases(path, SET, judge_model="v1", **judge).golden
    assert [(s.value, s.model) for s in stored_scores(golden, "theirs")] == [("Pass", "v1")]


def test_label_studio_keeps_raters_and_predictions_apart(judge):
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
    with pytest.raises(jk.InputError, match=r"item 1: .*promptfoo"):
        jk.read_cases(write({"results": {"results": [3]}}))
    with pytest.raises(jk.InputError, match=r"item 1: .*DeepEval"):
        jk.read_cases(write({"testCases": [{"metricsData": [{"name": None}]}]}))
    Path("cut.eval").write_bytes(b"PK\x03\x04")
    with pytest.raises(jk.InputError, match=r"\.eval: .*Inspect"):
        jk.read_cases("cut.eval")


def follow_recipe(cli, heading):
    """Run the commands under a heading of the manual."""
    manual = "".join(page.read_text(encoding="utf-8") for page in PROJECT.glob("docs/*.md"))
    commands = manual.split(f"## {heading}\n")[1].split("```")[1].removeprefix("sh")
    for command in commands.replace("\\\n", " ").strip().splitlines():
        outcome = cli(*shlex.split(command)[1:])
        assert outcome.code == 0, outcome.err
    return jk.GoldenSet.open(SET)


def test_the_langfuse_recipe(cli, judge):
    observations = {
        "id": ["o1", "o2", "o3"],
        "traceId": ["t1", "t2", "t2"],
        "parentObservationId": [None, "in another service", "o2"],
        "input": json.dumps('{"question": "Why?"}'),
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
