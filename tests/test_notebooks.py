"""The notebooks, as shipped and on a user's own file. test_report.py runs the templates.

Each is run with a wrong setting first, and then with the right one in the same kernel.
"""

import ast
import csv
import json
import re
from itertools import chain
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager

import judgekit as jk
from judgekit.views.kernels import OwnKernelOnly
from tests.judges import honest, truth
from tests.provider import serve
from tests.support import PASS_FAIL, PROJECT, read_lines, write_lines

NOTEBOOKS = sorted(path.name for path in (PROJECT / "notebooks").glob("[0-9]*.ipynb"))
SET = Path("golden/mine")
WIDGET = "application/vnd.jupyter.widget-view+json"
NO_REPORT = ("jk.report(jk.certify(golden, judge))", "")
JUDGES = """
def careless(case, criterion):
    return "pass" if " is good" in case.output or "0 is" in case.output else "fail"

def blind(case, criterion):
    return "pass"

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


class CellError(Exception):
    """Run All stops here."""


def run(kernel, number, *, changes=(), restart=True, warns=False):
    """Run all of a notebook's cells, and return all that they show."""
    path = next(Path("notebooks").resolve().glob(f"{number}-*.ipynb"))
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert all(old in "".join(sources) for old, _ in changes)
    start = f"__import__('os').chdir({str(path.parent)!r})"
    if restart:
        start += "\n%reset_selective -f ."
    shown = []
    for source in [start, *sources]:
        for old, new in changes:
            source = source.replace(old, new)
        messages = []
        reply = kernel.execute_interactive(source, output_hook=messages.append, timeout=900)
        if reply["content"]["status"] != "ok":
            raise CellError("\n".join([source, *reply["content"]["traceback"]]))
        outputs = [m["content"] for m in messages if not m["msg_type"].startswith("comm")]
        shown += [x.get("data", {}).get("text/html", "") + x.get("text", "") for x in outputs]
        shown += [x["data"]["text/plain"] for x in outputs if WIDGET in x.get("data", {})]
    text = re.sub(r'base64,[^"]+', "", "\n".join(shown))
    assert ("Warning" in text) == warns
    assert not re.findall(r"--(?:again|by|map|probes|seed|size)\b", text)
    return text


def value(kernel, expression):
    """What an expression comes to in the notebook that was run last."""
    reply = kernel.execute_interactive("", user_expressions={"x": expression}, timeout=60)
    return ast.literal_eval(reply["content"]["user_expressions"]["x"]["data"]["text/plain"])


def run_twice(kernel, number, *, changes=(), first_changes=(), restart=True):
    """The second time must leave every file of the set as it was."""

    def stored():
        return {path: path.read_bytes() for path in SET.rglob("*") if path.is_file()}

    run(kernel, number, changes=[*changes, *first_changes], restart=restart)
    before, shown = stored(), run(kernel, number, changes=changes, restart=restart)
    assert stored() == before
    return shown


def choose(**settings):
    path = Path("notebooks/settings.py")
    text = path.read_text(encoding="utf-8")
    for name, value in settings.items():
        text, found = re.subn(rf"(?m)^{name} = .*", f"{name} = {value!r}", text)
        assert found == 1
    path.write_text(text, encoding="utf-8")


def write_outputs(name, *numbers):
    """A multiple of three is bad. The last column is another tool's verdict, always right."""
    replies = [f"Reply {name} {i} is {'good' if i % 3 else 'bad'}." for i in chain(*numbers)]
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


def with_rules(outputs, model="careful"):
    start(outputs, judge_name="rules", model=f"python/rules.py:{model}")
    (SET / "judges/rules.py").write_text(JUDGES)


def label_twice():
    label(SET, "ana")
    label(SET, "second", 20)


def check_a_week(kernel):
    """First with the wrong file, which the settings name."""
    run(kernel, 7)
    write_outputs("week.csv", range(0, 180, 3), range(1, 60, 3))
    week = {"changes": [("new_outputs = my.outputs", 'new_outputs = "week.csv"')]}
    shown = run_twice(kernel, 7, restart=False, **week)
    assert "week.csv" in shown
    assert value(kernel, "answer is check and not check.revealed")
    assert value(kernel, "all('week.csv' in case.output for case in check.sample.cases)")
    label(Path("notebooks", value(kernel, "str(check.sample.path)")), "ana")
    assert "<img" in run_twice(kernel, 7, **week)
    assert value(kernel, "answer.status") == "red"
    run_twice(kernel, 7, changes=[*week["changes"], ("again = False", "again = True")])


def keep_first_cases(folder, amount):
    """The embedded model takes seconds for each of an agent's runs."""
    cases = read_lines(folder / "cases.jsonl")[:amount]
    write_lines(folder / "cases.jsonl", cases)
    ids = {case["id"] for case in cases}
    for file in folder.glob("labels/*.jsonl"):
        write_lines(file, [line for line in read_lines(file) if line["case"] in ids])


@pytest.mark.slow
def test_the_notebooks_run_as_shipped_and_leave_a_users_set_to_the_user(kernel):
    """In one workspace, so that the embedded judge is asked each question once."""
    jk.init(".")
    keep_first_cases(Path("golden/agent-runs"), 4)
    fewer = {5: [("else 30", "else 2")]}
    shown = {n: run(kernel, n, changes=fewer.get(n, ())) for n in range(len(NOTEBOOKS))}
    assert all("<img" in shown[number] for number in (0, 1, 4, 5, 6, 7, 9))
    assert all('class="dataframe"' in shown[number] for number in (0, 1, 4))
    assert "lower-cuts" in shown[6]
    assert "agent-runs" in shown[8]
    assert {path.suffix for path in Path("notebooks").iterdir()} == {".ipynb", ".py"}

    choose(rater="ana")
    for number in (1, 8):
        assert "<Labeller: first " in shown[number]
        assert "<Labeller: ana " in run(kernel, number, restart=False)

    write_outputs("outputs.csv", range(3))
    choose(my_set=str(SET), outputs="outputs.csv", columns={"output": "reply"})
    run(kernel, 2)
    golden = jk.GoldenSet.open(SET)
    assert [case.output[:5] for case in golden.cases] == ["Reply"] * 3
    assert (golden.settings.owner, golden.raters()) == ("ana", [])


@pytest.mark.slow
def test_from_a_csv_to_a_certificate_a_better_judge_and_a_weekly_check(kernel):
    with_rules(300, "careless")
    run_twice(kernel, 2)
    run_twice(kernel, 2, changes=[("size = 100", "size = 110")])
    assert len(jk.GoldenSet.open(SET).cases) == 110
    label_twice()
    mistyped = run(kernel, 3, changes=[('"second"', '"secnod"')], warns=True)
    assert "secnod has labelled 0 of 20" in mistyped
    assert "second has labelled 20 of 20" in run_twice(kernel, 3, restart=False)
    assert jk.GoldenSet.open(SET).raters() == ["ana", "second"]

    shown = run_twice(kernel, 4, first_changes=[NO_REPORT])
    assert 'href="../reports/mine/rules/report.html"' in shown
    assert value(kernel, "round(table.weight.sum())") == 2 * 300
    held_out = value(kernel, "list(table.case[table.held_out])")
    assert held_out and not [case for case in held_out if f"<td>{case}</td>" in shown]
    run_twice(kernel, 5)
    assert value(kernel, "len(probes.verdicts)") > 0

    keep = ("keep = False", "keep = True")
    run(kernel, 6, changes=[keep])
    assert value(kernel, "best.name") == "rules"
    attempts = "".join(f'"{x}": {{"model": "python/rules.py:{x}"}},' for x in ("careful", "blind"))
    for _ in range(2):
        run(kernel, 6, changes=[("attempts = {", "attempts = {" + attempts), keep], restart=False)
        assert value(kernel, "best.name") == "careful"

    choose(judge_name="careful", model="")
    assert jk.check_certificate(jk.GoldenSet.open(SET), jk.Judge.open("careful", within=SET)).valid
    check_a_week(kernel)


@pytest.mark.slow
def test_corrected_settings_give_what_a_fresh_run_would(kernel):
    with_rules(300, "blind")
    write_outputs("wrong.csv", range(200))
    choose(outputs="wrong.csv")
    run(kernel, 2)
    choose(outputs="outputs.csv", columns={"input": "reply", "output": "question"})
    run(kernel, 2, restart=False)
    choose(columns={"input": "question", "output": "reply"}, model="python/rules.py:careful")
    run(kernel, 2, restart=False)
    assert [case.output[:13] for case in jk.GoldenSet.open(SET).cases] == ["Reply outputs"] * 100
    label_twice()

    for model, kappa in ("blind", 0), ("careful", 1):
        choose(model=f"python/rules.py:{model}")
        assert f"rules.py:{model}" in run(kernel, 5, restart=False)
        found = value(kernel, "float(jk.calibrate(golden, run)[None].agreement.kappa.value)")
        assert found == pytest.approx(kappa)
        assert f"rules.py:{model}" in run(kernel, 4, changes=[NO_REPORT], restart=False)
        assert value(kernel, "float(calibration[None].agreement.kappa.value)") == found

    settings = Path("notebooks/settings.py").read_text()
    for typo in ("\nmodel = ", "\nmodel = oops"), ("\nbase_url = ", "\nbaseurl = "):
        Path("notebooks/settings.py").write_text(settings.replace(*typo))
        with pytest.raises(CellError, match="run_path"):
            run(kernel, 4, restart=False)


@pytest.mark.slow
def test_a_review_of_the_wrong_file_and_column_is_corrected(kernel):
    jk.init(".")
    write_outputs("outputs.csv", range(200))
    write_outputs("wrong.csv", range(200))
    choose(my_set=str(SET), outputs="wrong.csv", columns={"output": "question"}, rater="ana")
    run(kernel, 0)
    choose(outputs="outputs.csv", columns={"output": "reply"})
    run_twice(kernel, 0, restart=False)
    assert [case.output[:13] for case in jk.GoldenSet.open(SET).cases] == ["Reply outputs"] * 100
    assert value(kernel, "len(review.cases)") == 100


@pytest.mark.slow
def test_the_review_and_the_draw_do_not_correct_each_other(kernel):
    with_rules(300)
    run(kernel, 0)
    sample = value(kernel, "[case.id for case in review.cases]")
    run(kernel, 2)
    to_label = [case.id for case in jk.GoldenSet.open(SET).first(100)]
    run(kernel, 0)
    assert value(kernel, "[case.id for case in review.cases]") == sample
    assert [case.id for case in jk.GoldenSet.open(SET).first(100)] == to_label


@pytest.mark.slow
def test_a_self_hosted_judge_gets_the_calls(kernel):
    with serve(honest) as wrong, serve(honest) as right:
        start(12, judge_name="own", model="vllm/own-2026-01-01", base_url=wrong.url)
        run(kernel, 2)
        wrong.requests.clear()
        choose(base_url=right.url)
        assert right.url in run(kernel, 2, restart=False)
        assert (len(wrong.requests), len(right.requests)) == (0, 2 * 12)


@pytest.mark.slow
def test_an_outside_judge_takes_the_same_way(kernel):
    scores = {"quality": "said", "tone": "said"}
    start(300, judge_name="theirs", model="outside/their-model", scores=scores)
    (SET / "judges/prompt.txt").write_text("Is the reply right?")
    run_twice(kernel, 2)
    assert len(jk.GoldenSet.open(SET).cases) == 100
    label_twice()
    run(kernel, 4)
    assert value(kernel, "calibration.outlook") == "yes"
    run_twice(kernel, 5)
    run_twice(kernel, 6)
    check_a_week(kernel)


@pytest.mark.slow
def test_two_releases_of_a_users_own_after_a_wrong_file(kernel):
    with_rules(100, "careless")
    write_outputs("wrong.csv", range(100))
    run(kernel, 9, changes=[('"new-outputs.csv"', '"wrong.csv"')])
    write_outputs("new-outputs.csv", range(0, 300, 3))
    assert "<img" not in run_twice(kernel, 9, restart=False)
    assert value(kernel, "len(to_label)") == 120
    label(SET, "ana")
    assert "<img" in run_twice(kernel, 9)
    assert value(kernel, "result.criteria['quality'].finding") == "worse"


def test_no_notebook_is_left_untested():
    others = {path.name for path in (PROJECT / "notebooks").glob("*.ipynb")} - set(NOTEBOOKS)
    assert others == {"calibration-report.ipynb", "gate-report.ipynb"}


@pytest.mark.parametrize("name", sorted(path.name for path in PROJECT.glob("notebooks/*.*")))
def test_a_notebook_uses_public_names_only(name):
    text = (PROJECT / "notebooks" / name).read_text(encoding="utf-8")
    assert set(re.findall(r"\bjk\.(\w+)", text)) <= set(jk.__all__)
    assert not re.search(r"from judgekit|import judgekit\.|\w\._\w", text)
