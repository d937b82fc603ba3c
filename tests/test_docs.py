"""The examples in the README and the manual work as printed.

The README's set-up commands are left to .ci/run and test_installed.py.
"""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml

import judgekit as jk
from tests.judges import judged_output
from tests.pages import commands, examples, text_of
from tests.provider import serve
from tests.support import PROJECT, write_lines

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
OUTPUTS = [f"Reply {n} is {'good' if n % 4 else 'bad'}." for n in range(200)]


def level_of(output):
    return "helpful" if " is good" in output else "unhelpful"


def honest(body):
    output = judged_output(body)
    return json.dumps({"explanation": "I read it.", "quote": output, "score": level_of(output)})


def stand_in_for_jupyterlab(notebook, _arguments):
    """Run the notebook's cell and, if it is a labeller, label as a careful rater would."""
    code, names = nbformat.read(notebook, 4).cells[0].source, {}
    exec(code, names)
    if asked := re.search(r"rater='(\w+)'.*limit=(\d+)?", code):
        golden = names["golden"]
        for case in golden.cases[: asked[2] and int(asked[2])]:
            golden.add_label(case.id, "helpfulness", level_of(case.output), rater=asked[1])


@pytest.fixture
def journey(cli, monkeypatch):
    """The outcome of each of the README's commands, run in order."""
    pd.DataFrame({"question": "Why?", "reply": OUTPUTS}).to_csv("outputs.csv", index=False)
    newer = [each.replace("Reply", "Answer") for each in OUTPUTS]
    pd.DataFrame({"question": "Why?", "reply": newer}).to_csv("new.csv", index=False)
    Path("ratings.csv").write_text("human,judge\n" + "pass,pass\n" * 3 + "fail,pass\n")
    monkeypatch.setattr("judgekit.views.lab.open_notebook", stand_in_for_jupyterlab)
    with serve(honest) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
        script = "".join(examples(text_of("README.md").split("\n## ", 1)[1], "sh"))
        yield {command[0]: cli(*command) for command in commands(script)}


@pytest.mark.slow
def test_the_readme_and_the_pipeline_page_lead_to_a_green_gate(journey, cli):
    assert {name: each.err for name, each in journey.items() if each.code} == {}
    assert "75%" in journey["agree"].out
    assert "Yes. This judge may gate releases." in journey["calibrate"].out
    assert "Gate: green" in journey["gate"].out

    names = {"answer": lambda _: "Its answer is good.", "QUESTION": "Why?"}
    for page in ("README.md", "docs/pipeline.md"):
        exec("".join(examples(text_of(page), "python")), names)
    assert names["calibration"]["helpfulness"].grade.name == "gate"
    names["test_the_reply_is_helpful"]()

    write_lines("outputs.jsonl", [{"output": f"New reply {n} is good."} for n in range(60)])
    workflows = map(yaml.safe_load, examples(text_of("docs/pipeline.md"), "yaml"))
    steps = [step for each in workflows for job in each["jobs"].values() for step in job["steps"]]
    outcomes = [cli(*command) for step in steps for command in commands(step.get("run", ""))]
    assert [each.code for each in outcomes] == [0] * 5
    artifact = next(s["with"] for s in steps if s.get("with", {}).get("name") == "calibration")
    assert all(Path(file).is_file() for file in artifact["path"].split())


@pytest.mark.parametrize("number", [0, 1])
def test_actionlint_accepts_the_workflows(number):
    folder = os.pathsep.join([str(PROJECT / ".tools/actionlint/bin"), os.environ["PATH"]])
    if not (actionlint := shutil.which("actionlint", path=folder)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("actionlint is not installed")
    workflow = examples(text_of("docs/pipeline.md"), "yaml")[number]
    done = subprocess.run([actionlint, "-"], input=workflow, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_documented_set_opens_with_the_documented_bars():
    [settings] = examples(text_of("docs/formats.md"), "toml")
    more = examples(text_of("docs/improving.md") + text_of("docs/pipeline.md"), "toml")
    more = [each for each in more if "model" not in tomllib.loads(each)]  # Those are judges.
    Path("golden.toml").write_text("\n".join([settings, *more]), encoding="utf-8")
    documented = re.findall(
        r'\| `(m\w+|grade_on)` \| ([\d.]+|"\w+") \|', text_of("docs/formats.md")
    )
    bars = jk.GoldenSet.open(".").bars.model_dump(exclude={"waive_bias"})
    assert tomllib.loads("\n".join(map("=".join, documented))) == bars


def test_the_reference_names_the_whole_public_interface():
    code = " ".join(re.findall(r"`([^`\n]+)`", text_of("docs/python.md")))
    assert set(jk.__all__) - set(re.findall(r"\w+", code)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"\W+", "-", each.lower()) for each in headings]
