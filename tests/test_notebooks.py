"""The notebooks, as shipped and on a user's own file. test_report.py runs the templates."""

import csv
import json
import re
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager

import judgekit as jk
from judgekit.views.kernels import OwnKernelOnly
from tests.judges import edit, truth
from tests.support import PASS_FAIL, PROJECT

NOTEBOOKS = sorted(path.name for path in (PROJECT / "notebooks").glob("[0-9]*.ipynb"))
SET = Path("golden/mine")
JUDGES = """
def careless(case, criterion):
    return "pass" if " is good" in case.output or "0 is" in case.output else "fail"

def careful(case, criterion):
    return "pass" if " is good" in case.output else "fail"
"""


@pytest.fixture(scope="module")
def kernel():
    """One for all the notebooks, as starting it takes longer than most of them do."""
    manager = KernelManager(kernel_spec_manager=OwnKernelOnly())
    manager.start_kernel()
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(120)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def run(kernel, number, *, changes=()):
    """Run a notebook with no variable left from before. Returns all that its cells show."""
    path = next(Path("notebooks").resolve().glob(f"{number}-*.ipynb"))
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    shown = []
    for source in [f"%reset -f\n__import__('os').chdir({str(path.parent)!r})", *sources]:
        for old, new in changes:
            source = source.replace(old, new)
        messages = []
        reply = kernel.execute_interactive(source, output_hook=messages.append, timeout=900)
        assert reply["content"]["status"] == "ok", (source, reply["content"].get("evalue"))
        outputs = [m["content"] for m in messages if not m["msg_type"].startswith("comm")]
        pages = [
            each.get("data", {}).get("text/html", "") + each.get("text", "") for each in outputs
        ]
        assert "jk.plot_" not in source or "<img" in "".join(pages), source
        shown += pages
    text = re.sub(r'base64,[^"]+', "", "\n".join(shown))
    assert "Warning" not in text
    assert not re.findall(r"--(?:again|by|map|probes|seed|size)\b", text)
    return text


def run_twice(kernel, number, **options):
    """The second time must leave every file of the set as it was."""

    def stored():
        return {path: path.read_bytes() for path in SET.rglob("*") if path.is_file()}

    run(kernel, number, **options)
    before, shown = stored(), run(kernel, number, **options)
    assert stored() == before
    return shown


def choose(**settings):
    path = Path("notebooks/settings.py")
    text = path.read_text(encoding="utf-8")
    for name, value in settings.items():
        text, found = re.subn(rf"(?m)^{name} = .*", f"{name} = {value!r}", text)
        assert found == 1
    path.write_text(text, encoding="utf-8")


def write_outputs(name, numbers):
    """A third are bad. The last column is another tool's verdict, which is always right."""
    replies = [f"Reply {name} {i} is {'good' if i % 3 else 'bad'}." for i in numbers]
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        rows = [("Why?", reply, truth(reply)) for reply in replies]
        csv.writer(file).writerows([("question", "reply", "said"), *rows])


def label(folder, rater, limit=None):
    golden = jk.GoldenSet.open(folder)
    for case in golden.first(limit):
        for criterion in golden.rubric.criteria:
            golden.add_label(case.id, criterion, truth(case.output), rater=rater)


def start(outputs, **settings):
    """A workspace with a user's file, settings and rubric."""
    jk.init(".")
    write_outputs("outputs.csv", range(outputs))
    columns = {"input": "question", "output": "reply"}
    choose(my_set=str(SET), outputs="outputs.csv", columns=columns, rater="ana", **settings)
    (SET / "judges").mkdir(parents=True)
    (SET / "cases.jsonl").touch()
    rubric = PASS_FAIL + PASS_FAIL.replace("quality", "tone")
    (SET / "golden.toml").write_text(f'format = 1\nowner = "ana"\nholdout = 0.3\n{rubric}')


def check_a_week(kernel):
    write_outputs("week.csv", range(40))
    week = {"changes": [("new_outputs = outputs", 'new_outputs = "week.csv"')]}
    assert "40 labels to go" in run_twice(kernel, 7, **week)
    (sample,) = SET.glob("spot-checks/*/*")
    label(sample, "ana")
    shown = run_twice(kernel, 7, **week)
    assert 'alt="quality, tone"' in shown
    assert "Gate: red" in shown
    assert (sample / "result.json").exists()


@pytest.mark.slow
def test_the_notebooks_run_as_shipped_and_leave_a_users_set_to_the_user(kernel):
    """In one workspace, so that the embedded judge is asked each question once."""
    jk.init(".")
    shown = {number: run(kernel, number) for number in range(1, len(NOTEBOOKS) + 1)}
    assert "Rater against rater" not in shown[1]
    assert 'alt="groundedness, resolution"' in shown[4]
    assert "Kept: the judge with code" in shown[6]
    assert "lower-thresholds against embedded" in shown[6]
    assert "agent-runs" in shown[8] and "conduct" in shown[8]
    assert "In people&#x27;s pass rate, new.jsonl minus old.jsonl" in shown[9]
    assert {path.suffix for path in Path("notebooks").iterdir()} == {".ipynb", ".py"}

    write_outputs("outputs.csv", range(3))
    choose(my_set=str(SET), outputs="outputs.csv", columns={"output": "reply"}, rater="ana")
    run(kernel, 2)
    golden = jk.GoldenSet.open(SET)
    assert [case.output[:5] for case in golden.cases] == ["Reply"] * 3
    assert (golden.settings.owner, golden.raters()) == ("ana", [])


@pytest.mark.slow
def test_from_a_csv_to_a_certificate_a_better_judge_and_a_weekly_check(kernel):
    start(300, judge_name="careless", model="python/rules.py:careless")
    (SET / "judges/rules.py").write_text(JUDGES)
    run_twice(kernel, 2)
    edit("notebooks/2-build-and-label.ipynb", "size = 80", "size = 90")
    run_twice(kernel, 2)
    assert len(jk.GoldenSet.open(SET).cases) == 90
    label(SET, "ana")
    label(SET, "second", 20)
    assert "20 cases" in run_twice(kernel, 3)

    shown = run_twice(kernel, 4)
    assert "from a random draw of 90" in shown
    assert 'href="../reports/mine/careless/report.html"' in shown
    assert shown.count('alt="quality, tone"') == 2
    assert "placebo" in run_twice(kernel, 5)

    assert "Add an attempt" in run_twice(kernel, 6)
    attempt = 'attempts = {"careful": {"model": "python/rules.py:careful"},'
    changes = [("attempts = {", attempt), ("keep = False", "keep = True")]
    shown = run_twice(kernel, 6, changes=changes)
    for words in ("careful against careless", "Hold-out kappa", "placebo", "Yes. This judge may"):
        assert words in shown

    choose(judge_name="careful")
    check_a_week(kernel)
    golden = jk.GoldenSet.open(SET)
    assert jk.check_certificate(golden, jk.Judge.open("careful", within=SET)).valid

    drawn = {draw.id for draw in golden.draws}
    run(kernel, 2, changes=[("size = 90", "size = 100")])
    assert len(golden.reload().cases) == 100
    assert {draw.id for draw in golden.reload().draws} == drawn


@pytest.mark.slow
def test_an_outside_judge_takes_the_same_way(kernel):
    scores = {"quality": "said", "tone": "said"}
    start(60, judge_name="theirs", model="outside/their-model", scores=scores)
    (SET / "judges/prompt.txt").write_text("Is the reply right?")
    run_twice(kernel, 2)
    label(SET, "ana")
    label(SET, "second", 20)
    assert "Yes. This judge may" in run_twice(kernel, 4)
    run_twice(kernel, 5)
    run_twice(kernel, 6)
    check_a_week(kernel)


@pytest.mark.slow
def test_two_releases_of_a_users_own(kernel):
    start(100, judge_name="careless")
    (SET / "judges/rules.py").write_text(JUDGES)
    jk.new_judge(SET, "careless", model="python/rules.py:careless")
    write_outputs("new-outputs.csv", range(0, 300, 3))
    unplotted = [("jk.plot_rates(result)", "raise AssertionError")]
    assert "Label the other" in run_twice(kernel, 9, changes=unplotted)
    label(SET, "ana")
    assert "new-outputs.csv is worse than outputs.csv" in run_twice(kernel, 9)


def test_no_notebook_is_left_untested():
    others = {path.name for path in (PROJECT / "notebooks").glob("*.ipynb")} - set(NOTEBOOKS)
    assert others == {"calibration-report.ipynb", "gate-report.ipynb"}
