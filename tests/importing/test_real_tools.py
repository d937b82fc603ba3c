"""The real tools grade three answers against a loopback model, and judgekit reads their files."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest

import judgekit as jk
from judgekit.importing.scores import stored_scores
from tests.importing.scores import read_scores
from tests.provider import Response, error, serve
from tests.support import PROJECT, make_set

pytestmark = pytest.mark.slow

RIGHT, WRONG, UNGRADED = "It is Paris.", "It is Lyon.", "It is Nice."
ANSWERS = {"first": RIGHT, "second": WRONG, "third": UNGRADED}

KEEP_QUIET = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
}

INSPECT_RUN = """
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import ProvenanceData, edit_score, read_eval_log, write_eval_log
from inspect_ai.scorer import ScoreEdit, model_graded_qa

samples = [Sample(f"Ask {n}", id=n, target="The capital") for n in ("first", "second", "third")]
task = Task(dataset=samples, scorer=model_graded_qa(model="openai-api/mock/grader"))
[run] = eval(task, model="openai-api/mock/writer", display="none")
log = read_eval_log(run.location)
by = ProvenanceData(author="first", reason="Too short.")
edit_score(log, "first", "model_graded_qa", ScoreEdit(value="I", provenance=by))
write_eval_log(log, "log.eval")
write_eval_log(log, "log.json")
"""

DEEPEVAL_RUN = f"""
import os
from deepeval import evaluate
from deepeval.evaluate import ErrorConfig
from deepeval.metrics import GEval
from deepeval.models import LocalModel
from deepeval.test_case import LLMTestCase, SingleTurnParams

metric = GEval(
    name="Right",
    evaluation_steps=["Is it right?"],
    evaluation_params=[SingleTurnParams.ACTUAL_OUTPUT],
    model=LocalModel(model="grader", base_url=os.environ["MOCK_BASE_URL"], api_key="none"),
)
cases = [
    LLMTestCase(input=f"Ask {{name}}", actual_output=answer, retrieval_context=["One.", "Two."])
    for name, answer in {ANSWERS!r}.items()
]
evaluate(cases, [metric], error_config=ErrorConfig(ignore_errors=True))
"""


def model(right, wrong, ungraded):
    """Answers as `writer`, and grades as anything else."""

    def say(body):
        asked = json.dumps(body["messages"])
        if body["model"] == "writer":
            answers = (answer for name, answer in ANSWERS.items() if f"Ask {name}" in asked)
            return next(answers, error(400))
        return right if RIGHT in asked else wrong if WRONG in asked else ungraded

    def reply(body):
        if isinstance(said := say(body), Response):
            return said
        choice = {"message": {"role": "assistant", "content": said}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return Response(
            {"model": body["model"], "choices": [{"index": 0, **choice}], "usage": usage}
        )

    return serve(reply)


def run_tool(tool, server, program, *arguments):
    folder = PROJECT / ".tools" / tool
    if not (folder / "installed").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool}: run .ci/outside-tools")
    environment = KEEP_QUIET | {
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.defpath}",
        "HOME": str(Path.cwd()),
        "MOCK_BASE_URL": server.url,
        "MOCK_API_KEY": "none",
        "DEEPEVAL_RESULTS_FOLDER": "results",
        # promptfoo reports even that its telemetry is off. The loopback server passes nothing on.
        "HTTPS_PROXY": f"http://127.0.0.1:{server.server_port}",
        "NO_PROXY": "127.0.0.1",
    }
    command = [folder / "bin" / program, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    # promptfoo exits with 100 when an assertion fails.
    assert done.returncode in (0, 100), done.stdout + done.stderr


def by_output(cases, scores):
    outputs = {case.id: case.output for case in cases}
    return {outputs[s.case]: "unscored" if s.problem else (s.value, s.passed) for s in scores}


def keep(path, **options):
    make_set([])
    Path("prompt.txt").write_text("Is it right?")
    options |= {"judge": "theirs", "judge_prompt": "prompt.txt"}
    golden = jk.import_cases(path, "golden/replies", **options).golden
    return golden, stored_scores(golden, "theirs")


def test_inspect():
    with model("Fine. GRADE: C", "No. GRADE: I", "Hard to say.") as server:
        run_tool("inspect", server, "python", "-c", INSPECT_RUN)
    with zipfile.ZipFile("log.eval") as archive:
        assert archive.getinfo("header.json").compress_type == 93  # zstd
    for path in ("log.eval", "log.json"):
        golden, scores = keep(path, rename={"I": "fail"})
        assert by_output(golden.cases, scores) == {
            RIGHT: ("C", None),
            WRONG: ("I", None),
            UNGRADED: "unscored",
        }
        assert by_output(*read_scores(path)) == by_output(golden.cases, scores)
        assert all(score.model.endswith("grader") for score in scores)
        assert golden.case("second").texts == {
            "input": "Ask second",
            "reference": "The capital",
            "output": WRONG,
        }
        assert golden.consensus()["quality"]["first"].reasons == ["first: fail. Too short."]


def test_deepeval():
    grades = [json.dumps({"score": score, "reason": "Checked."}) for score in (9, 2)]
    with model(*grades, "Hard to say.") as server:
        run_tool("deepeval", server, "python", "-c", DEEPEVAL_RUN)
    [path] = Path("results").glob("test_run_*.json")
    golden, scores = keep(path, cuts=[0.5])
    expected = {RIGHT: (0.9, True), WRONG: (0.2, False), UNGRADED: "unscored"}
    assert by_output(golden.cases, scores) == expected
    assert by_output(*read_scores(".deepeval/.latest_test_run.json")) == expected
    assert {case.context for case in golden.cases} == {"One.\n\nTwo."}
    assert all(score.model.startswith("grader") for score in scores)
    assert not golden.raters()


def test_promptfoo():
    grades = [
        json.dumps({"pass": ok, "score": int(ok), "reason": "Checked."}) for ok in (True, False)
    ]
    with model(*grades, error(400)) as server:
        settings = {"apiBaseUrl": server.url, "apiKey": "none"}
        config = {
            "prompts": ["Ask {{name}}"],
            "providers": [{"id": "openai:chat:writer", "config": settings}],
            "defaultTest": {
                "options": {"provider": {"id": "openai:chat:grader", "config": settings}},
                "assert": [
                    {"type": "assert-set", "assert": [{"type": "llm-rubric", "value": "Right?"}]},
                    {"type": "contains", "value": "It"},
                ],
            },
            "tests": [{"vars": {"name": name}} for name in (*ANSWERS, "nothing")],
        }
        Path("config.json").write_text(json.dumps(config))
        command = "promptfoo eval -c config.json -o results.json --no-cache --no-share"
        run_tool("promptfoo", server, *command.split())
    golden, scores = keep("results.json", scores={"quality": "llm-rubric"})
    assert by_output(golden.cases, scores) == {
        RIGHT: (1, True),
        WRONG: (0, False),
        UNGRADED: "unscored",
    }
    assert {score.model for score in scores} == {"openai:chat:grader"}
    assert [case.input for case in jk.read_cases("results.json") if case.crashed] == ["Ask nothing"]
    assert {case.generator for case in golden.cases} == {"openai:chat:writer"}
    assert not golden.raters()
