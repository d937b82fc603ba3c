"""The examples in the README and the manual work as printed.

The README's set-up commands are left to .ci/run and test_installed.py.
"""

import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import yaml

import judgekit as jk
from tests.judges import honest, truth
from tests.pages import commands, examples, text_of
from tests.provider import serve
from tests.support import PROJECT, write_lines
from tests.test_wording import ROOT, flags

PAGES = sorted([*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")])
OUTPUTS = [f"Reply {n} is {'good' if n % 4 else 'bad'}." for n in range(400)]
LEVELS = {"passes": "It answers.", "fails": "It does not."}


def review_and_word(*arguments, review=jk.review, **options):
    """What a person does in the review's widget."""
    reading = review(*arguments, **options)
    for case in reading.cases[:30]:
        is_fine = truth(case.output) == "pass"
        reading.mark(case.id, fine=is_fine, note="" if is_fine else "No answer")
    reading.group(reading.notes().query("not fine").case, "no answer")
    reading.add_criterion("no answer", name="helpfulness", definition="It helps.", **LEVELS)


def label_twice(golden, *, rater, limit=None):
    """What a careful rater does in the labeller, and a second one by link."""
    for name, cases in (rater, golden.first(limit)), ("second", golden.first(20)):
        for case in cases:
            golden.add_label(case.id, "helpfulness", truth(case.output), rater=name)


@pytest.fixture
def cells(monkeypatch):
    """The README's cells, with the files and the server that they need."""
    outputs = pd.DataFrame({"question": [f"Why {n}?" for n in range(400)], "reply": OUTPUTS})
    outputs.to_csv("outputs.csv", index=False)
    outputs.assign(reply=outputs.reply.str.replace("Reply", "Answer")).to_csv("new.csv")
    outputs.assign(score=[5 if n % 4 else 2 for n in range(400)]).to_csv("scored.csv")
    Path("prompt.txt").write_text("Rate it from 1 to 5.")
    Path("ratings.csv").write_text("human,judge\n" + "pass,pass\n" * 3 + "fail,pass\n")
    monkeypatch.setattr(jk, "review", review_and_word)
    monkeypatch.setattr(jk, "label", label_twice)
    with serve(honest) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
        yield examples(text_of("README.md"), "python")


@pytest.mark.slow
def test_the_readme_and_the_pipeline_page_lead_to_a_green_gate(cells, cli):
    names = {"display": print, "answer": lambda _: "Its answer is good.", "QUESTION": "Why?"}
    exec("".join(cells[:5]), names)
    assert names["calibration"].outlook == "yes"
    script = examples(text_of("README.md").split("## In CI")[1], "sh")[0]
    assert [cli(*command).code for command in commands(script)] == [0, 0]

    newer = [{"input": f"Why {n}?", "output": f"New reply {n} is good."} for n in range(400)]
    write_lines("outputs.jsonl", newer)
    exec("".join(examples(text_of("docs/pipeline.md"), "python")), names)
    assert names["check"].reveal().exit_code == 0
    names["test_the_reply_is_helpful"]()
    workflows = map(yaml.safe_load, examples(text_of("docs/pipeline.md"), "yaml"))
    steps = [step for each in workflows for job in each["jobs"].values() for step in job["steps"]]
    outcomes = [cli(*command) for step in steps for command in commands(step.get("run", ""))]
    assert [each.code for each in outcomes] == [0] * 4
    uploads = [step["with"]["path"] for step in steps if "upload" in step.get("uses", "")]
    assert [Path(file).is_file() for file in uploads] == [True, True]


@pytest.mark.slow
def test_the_other_pages_go_on_from_the_readme(cells):
    Path("replies.csv").write_text("question,reply,verdict\nWhy?,So.,pass\nHow?,No.,fail\n")
    pages = "labelling", "workflow", "improving", "importing", "conversations", "judges"
    names = {}
    exec("".join(cells[:2]), names)
    for page in pages:
        exec("".join(examples(text_of(f"docs/{page}.md"), "python")), names)
    assert names["comparison"].best().judge.name in ("gpt", "stricter")
    assert len(jk.GoldenSet.open("golden/rated").labels("imported")) == 2
    assert names["strict"].path.is_file()
    assert {verdict.score for verdict in names["run"].verdicts} == {"pass"}


@pytest.mark.slow
def test_the_readme_calibrates_a_judge_that_has_already_run(cells):
    names = {"display": print}
    exec("".join([cells[0], cells[5], *cells[2:4], f"agreement = {cells[6]}"]), names)
    assert (names["judge"].name, names["calibration"].outlook) == ("theirs", "yes")
    assert names["agreement"].to_dict()["agreement"] == 0.75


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
    more = [each for each in more if not {"model", "criteria"} & {*tomllib.loads(each)}]  # Judges
    Path("golden.toml").write_text("\n".join([settings, *more]), encoding="utf-8")
    documented = re.findall(
        r'\| `(m\w+|grade_on)` \| ([\d.]+|"\w+") \|', text_of("docs/workflow.md")
    )
    bars = jk.GoldenSet.open(".").bars.model_dump(exclude={"waive_bias"})
    assert tomllib.loads("\n".join(map("=".join, documented))) == bars


def test_the_reference_names_the_whole_public_interface():
    code = " ".join(re.findall(r"`([^`\n]+)`", text_of("docs/python.md")))
    assert set(jk.__all__) - set(re.findall(r"\w+", code)) == set()


def test_the_manual_lists_every_lint_rule_and_no_other():
    section = text_of("docs/pipeline.md").split("## Lint")[1].split("\n## ")[0]
    listed = re.findall("`(.+?)`", "".join(re.findall("^- .+", section, re.MULTILINE)))
    rules = re.findall(r'LintFinding\(\s*"([a-z-]+)"', text_of("judgekit/pipeline/lint.py"))
    assert set(listed) == set(rules)


def test_every_option_that_the_manual_names_exists():
    pages = "".join(map(text_of, set(PAGES) - {PROJECT / "CHANGELOG.md"}))
    prose = re.sub("```yaml.*?```", "", pages, flags=re.DOTALL)  # The workflows are run above.
    assert set(re.findall(r"(?<![\w-])--[a-z-]*[a-z]", prose)) - flags(ROOT) == {"--help"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", text_of(target), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]
