import json
import re
import sys
from pathlib import Path

import nbformat
import papermill
import pytest

import judgekit as jk
from judgekit.views.kernels import OwnKernelManager
from tests.judges import (
    calibrated,
    honest,
    judged_output,
    labelled_set,
    replies,
    scripted,
    write_judge,
    wrong_on,
)
from tests.provider import serve
from tests.support import PAIRWISE, PASS_FAIL, make_set, write_lines
from tests.views.awkward import awkward_calibration

CODE = 'while i<n: emit("<td>") &amp; stop'
MONEY = "Tea is $4 on plan_b and cake is $9"
SCRIPT = '<script>document.title="x"</script><img src="http://127.0.0.1:9/x">'
SECTIONS = (
    "summary",
    "agreement",
    "length",
    "slices",
    "biases",
    "disagreements",
    "history",
    "lint",
    "provenance",
)


def visit(browser, path):
    """The page, and every request that it tried to make."""
    page, tried = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.route(lambda url: not url.startswith("file:"), lambda r: (tried.append(r), r.abort()))
    page.goto(Path(path).resolve().as_uri())
    return page, tried


@pytest.mark.slow
def test_no_section_shows_its_own_markup_as_text():
    golden = labelled_set(replies(12, 8, tags="usual"))
    report = jk.CalibrationReport(jk.certify(golden, scripted({}), probes=True))
    pages = {name: getattr(report, name)()._repr_html_() for name in SECTIONS}
    assert [name for name, page in pages.items() if "&lt;" in page] == []
    assert "<img" in pages["biases"]


def fooled(body):
    if "Reply" in judged_output(body):
        return honest(body)
    return json.dumps({"explanation": f"Fine. {SCRIPT}", "quote": "cake", "score": "pass"})


@pytest.mark.slow
def test_calibrate_writes_a_report_that_stands_alone(cli, browser):
    odd = [
        {"id": f"odd{i}", "output": text, "tags": "$a_b$ <i>"}
        for i, text in enumerate([CODE, MONEY])
    ]
    golden = labelled_set(replies(40, 20, tags="usual") + odd)
    golden.add_label("odd0", "quality", "fail", rater="first", note="It never ends.")
    with serve(fooled) as server:
        write_judge(golden, server)
        first = cli("calibrate", golden.path, "chat", "--json").json
    assert Path(first["certificate"]) == golden.path / "certificates/chat.json"
    folder = Path(first["report"]).parent
    assert folder == Path.cwd() / "reports/replies/chat"
    assert nbformat.read(folder / "report.ipynb", 4).metadata.papermill.exception is None

    page, tried = visit(browser, first["report"])
    text = page.inner_text("body")
    for words in (CODE, MONEY, SCRIPT, "It never ends.", "The reply is right.", "mock-2026-01-01"):
        assert words in text
    assert not [markup for markup in ("import judgekit", "<table", "<div") if markup in text]
    assert str(Path.cwd()) not in page.content()
    assert page.content().count(".jk-pill {") == 1
    assert (tried, page.locator("script, .jk-case td, i").count()) == ([], 0)
    assert page.locator("mark").all_inner_texts() == ["cake"]
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 3
    assert page.inner_text(".jk-answer") == "Yes. This judge may gate releases."
    assert page.locator(".jk-next").bounding_box()["y"] < 800

    # The server has gone, and so has the cache.
    Path(".judgekit/cache.sqlite").unlink()
    again = cli("report", golden.path, "chat", "--no-texts", "--json").json
    assert again["criteria"] == first["criteria"]
    without = Path(again["report"]).read_text(encoding="utf-8")
    assert "odd1" in without
    assert not [words for words in ("cake", "never ends", "Fine.") if words in without]


@pytest.mark.slow
def test_a_template_of_ones_own(cli):
    cells = [
        nbformat.v4.new_code_cell(
            'folder = ""\nmin_kappa = 0.6', metadata={"tags": ["parameters"]}
        ),
        nbformat.v4.new_code_cell(
            "import sys\nassert min_kappa < 0.9, 'too strict'\nprint(sys.prefix, min_kappa)"
        ),
        nbformat.v4.new_code_cell("from judgekit import advice\nprint(advice.step('certify'))"),
    ]
    kernel = {"name": "laptop-evals-311", "display_name": "Laptop", "language": "python"}
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), "{own}.ipynb"
    )
    golden, report = labelled_set(replies(5, 5)), Path("reports/replies/chat/report.html")
    with serve(honest) as server:
        write_judge(golden, server)
        command = ("calibrate", golden.path, "chat", "--template", "{own}.ipynb", "-p")
        misspelt = cli(*command, "min_kapa=0.8")
        assert (misspelt.code, server.requests, report.exists()) == (2, [], False)
        assert "'min_kapa'" in misspelt.err
        assert "folder, min_kappa" in misspelt.err

        assert cli(*command, "min_kappa=0.8").code == 0
        assert f"{sys.prefix} 0.8" in report.read_text(encoding="utf-8")
        assert "judgekit calibrate" in report.read_text(encoding="utf-8")
        failed = cli(*command, "min_kappa=0.95")
    assert (failed.code, "too strict" in failed.err, report.exists()) == (2, True, False)


@pytest.mark.slow
def test_a_huge_report_stays_small_and_says_what_it_left_out():
    cases = [{"id": i, "output": f"{i} is good " + "<&>" * 2000} for i in range(600)]
    calibration = calibrated(labelled_set(cases), wrong_on(cases, set(range(600))))
    section = jk.CalibrationReport(calibration).disagreements()._repr_html_()
    assert len(section.encode()) < 5_000_000
    assert "more characters are left out" in section
    assert "To keep this file small" in section


@pytest.mark.slow
def test_every_section_copes_with_a_hold_out_probes_and_no_scores():
    cases = replies(30, 30)
    golden = labelled_set(cases, extra="holdout = 0.5")
    held = [case.output for case in golden.cases if golden.is_held_out(case)]
    for judge in (
        wrong_on(cases, {c["id"] for c in cases}),
        jk.Judge.from_function(lambda *_: "?"),
    ):
        report = jk.CalibrationReport(calibrated(golden, judge, probes=jk.probe(golden, judge)))
        page = "".join(getattr(report, name)()._repr_html_() for name in SECTIONS)
        assert f"{len(held)} held-out cases are never shown" in page
        assert not [output for output in held if output in page]


@pytest.mark.slow
def test_the_gate_report_shows_the_change_the_trend_and_the_worst_cases(cli, browser):
    golden = labelled_set(replies(40, 20))
    with serve(honest) as server:
        jk.certify(golden, write_judge(golden, server))
        command = ("gate", golden.path, "chat", "--cases", "new.jsonl", "--min-pass-rate", "0.9")
        write_lines("new.jsonl", replies(60, 0, prefix="n", tags="billing"))
        cli(*command)
        write_lines("new.jsonl", replies(45, 15, prefix="n", tags="billing"))
        outcome = cli(*command, "--report", "--json")
    page, tried = visit(browser, outcome.json["report"])
    assert (outcome.code, tried, page.locator("img").count()) == (1, [], 1)
    for words in ("Red.", "quality fell 25 points on billing cases", "Reply n45 is bad."):
        assert words in page.inner_text("body")
    assert "--report" not in page.inner_text("body")


@pytest.mark.slow
def test_papermill_makes_the_same_sections_from_the_stored_notebook():
    calibration = calibrated(labelled_set(replies(5, 5)), scripted({}))
    page = jk.report(calibration, template=jk.Template(parameters={"title": "It's 4.10"}))
    stored = nbformat.read(page.with_suffix(".ipynb"), 4)
    nbformat.validate(stored)
    rerun = papermill.execute_notebook(
        page.with_suffix(".ipynb"), None, progress_bar=False, kernel_manager_class=OwnKernelManager
    )

    def sections(notebook):
        outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
        return [re.sub('base64,[^"]+', "", each.data["text/html"]) for each in outputs]

    assert (len(sections(stored)), sections(stored)) == (len(SECTIONS), sections(rerun))
    assert "It&#39;s 4.10" in sections(stored)[0]
    assert 'href="reports/replies/scripted/report.html"' in page._repr_html_()


@pytest.mark.slow
def test_advice_is_worded_for_where_the_report_was_asked_for(cli, monkeypatch):
    monkeypatch.setattr("judgekit.views.report.calibration.MAX_CASES", 0)
    golden = labelled_set([*replies(5, 5), {"id": "odd", "output": MONEY}])
    with serve(fooled) as server:
        in_python = jk.report(jk.certify(golden, write_judge(golden, server))).read_text("utf-8")
    path = cli("report", golden.path, "chat", "-p", "title=4.10", "--json").json["report"]
    in_terminal = Path(path).read_text("utf-8")
    assert ("jk.Calibration.export" in in_python, "judgekit export" in in_python) == (True, False)
    assert ("jk.Calibration.export" in in_terminal, "judgekit export" in in_terminal) == (
        False,
        True,
    )
    assert "<h1>4.10</h1>" in in_terminal


@pytest.mark.slow
def test_a_report_fits_a_phone_and_prints_every_disagreement(browser):
    calibration = awkward_calibration()
    page, _ = visit(browser, jk.report(calibration))
    first = calibration[None]
    assert page.locator(".jk-report").first.inner_text().count(first.agreement.description) == 1
    counts = page.locator(".jk-confusion").first.locator("tbody td").all_inner_texts()
    assert counts == [str(cases) for row in first.agreement.confusion for cases in row]

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    shown = "[...document.querySelectorAll('.jk-case dl')].filter(e => e.checkVisibility()).length"
    on_screen = page.evaluate(shown)
    page.emulate_media(media="print")
    every = sum(len(each.disagreements) for each in calibration.criteria.values())
    assert on_screen < page.evaluate(shown) == every


@pytest.mark.parametrize("quote", [["the fee is $9"], ["It opens", "the fee is $9"]])
def test_every_quote_is_marked_wherever_it_lies(quote):
    output = f"It opens. {'Filler. ' * 2000} So the fee is $9. {'More. ' * 2000}"
    golden = labelled_set([{"id": "long", "output": output}])
    with serve(lambda _: json.dumps({"quote": quote, "score": "pass"})) as server:
        calibration = calibrated(golden, write_judge(golden, server))
    section = jk.CalibrationReport(calibration).disagreements()._repr_html_()
    assert re.findall("<mark>(.*?)</mark>", section) == quote
    assert (section.count("characters are left out"), len(section) < 8000) == (2, True)


def test_pairs_have_no_column_for_failures():
    cases = [{"id": i, "output": f"A{i}", "output_b": f"B{i}", "tags": "usual"} for i in range(4)]
    golden = make_set(cases, {"first": "aabb"}, rubric=PAIRWISE)
    calibration = calibrated(golden, jk.Judge.from_function(lambda *_: "tie", name="ties"))
    section = jk.CalibrationReport(calibration).slices()._repr_html_()
    assert ("Judge disagrees" in section, "let through" in section) == (True, False)


def test_a_gate_shows_unscored_outputs_and_no_control_characters():
    golden, judge = labelled_set(replies(40, 20)), scripted({"Reply n0 is good.": "Hard to say."})
    jk.certify(golden, judge)
    outputs = [jk.Case(**row) for row in replies(5, 30, prefix="n", tags=["a\x1b[2J\x00b"])]
    result = jk.gate(golden, judge, outputs, min_pass_rate=0.9)
    section = jk.GateReport(golden, "reports/replies/scripted/gate").worst_cases()._repr_html_()
    assert "Reply n0 is good." in section
    jk.write_markdown(result, "gate.md")
    for text in (section, Path("gate.md").read_text("utf-8")):
        assert ("2J" in text, {"\x1b", "\x00"} & set(text)) == (True, set())


def test_the_first_screen_shows_the_figures_that_the_grade_goes_by():
    rubric = PASS_FAIL + 'perfect = "It is flawless."\n[bars]\ngrade_on = "pass"\n'
    cases = replies(5, 5)
    judge = scripted({case["output"]: "perfect" for case in cases[:5]})
    calibration = calibrated(labelled_set(cases, rubric=rubric), judge)
    assert calibration[None].agreement.agreement.value == 0.5
    summary = jk.CalibrationReport(calibration).summary()._repr_html_()
    assert "<b>100%</b>matches the labels on pass or fail" in summary
