import json
import re
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup

import judgekit as jk
from tests.judges import (
    calibrated,
    honest,
    judged_output,
    labelled_set,
    replies,
    scripted,
    truth,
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
    executed = nbformat.read(folder / "report.ipynb", 4)
    assert executed.metadata.papermill.parameters["set_path"] == "golden/replies"
    assert {cell.metadata.papermill.status for cell in executed.cells} == {"completed"}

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
    assert page.locator(".jk-answer.good").count() == page.locator(".jk-next").count() == 1
    assert page.locator(".jk-next").bounding_box()["y"] < 800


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
        assert "judgekit calibrate golden/replies chat" in report.read_text(encoding="utf-8")
        failed = cli(*command, "min_kappa=0.95")
    assert (failed.code, "too strict" in failed.err, report.exists()) == (2, True, False)


@pytest.mark.slow
def test_a_huge_report_stays_small_and_says_what_it_left_out():
    cases = [{"id": i, "output": f"{i} is good " + "<&>" * 2000} for i in range(600)]
    calibration = calibrated(labelled_set(cases), wrong_on(cases, set(range(600))))
    section = jk.CalibrationReport(calibration).disagreements()._repr_html_()
    assert len(section.encode()) < 5_000_000
    assert "more characters are left out" in section
    assert f"{600 - section.count('<details')} are left out" in section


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
        assert f"{len(held)} held-out" in page
        assert not [output for output in held if output in page]


@pytest.mark.slow
def test_without_texts_no_file_of_the_report_quotes_a_case(cli):
    secrets = ["MRS-OUTPUT", "MRS-NOTE", "MRS-GUIDANCE", "MRS-FAILURE", "MRS-MISTAKE", "MRS-WHY"]
    odd = [
        {"id": f"odd{i}", "output": f"MRS-OUTPUT {i}", "failure": "MRS-FAILURE"} for i in range(4)
    ]
    golden = labelled_set(replies(8, 8) + odd)
    golden.add_label("odd0", "quality", "fail", rater="first", note="MRS-NOTE")
    with serve(lambda body: fooled(body).replace("Fine.", "MRS-WHY")) as server:
        judge = write_judge(golden, server, extra='guidance = "As with MRS-GUIDANCE."')
        jk.certify(golden, judge).save()
    golden.diagnose("odd0", "quality", "judge_wrong", failure="MRS-MISTAKE", judge="chat")
    folder = Path("reports/replies/chat")
    page = jk.report(jk.Calibration.load(golden, folder))
    assert 'href="reports/replies/chat/report.html"' in page._repr_html_()
    assert [words for words in secrets if words not in page.read_text("utf-8")] == []
    (folder / "sample").mkdir()
    shutil.copy(page, folder / "sample")

    assert cli("report", golden.path, "chat", "--no-texts", "-p", "title=4.10").code == 0
    written = {path.name: path.read_text("utf-8") for path in folder.rglob("report.*")}
    assert sorted(folder.rglob("report.*")) == [folder / "report.html", folder / "report.ipynb"]
    for text in written.values():
        assert [words for words in (*secrets, str(Path.cwd())) if words in text] == []
        assert [words for words in ("odd0", "type 1", "<h1>4.10</h1>") if words not in text] == []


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
    every = len(calibration.cases(disagreements=True))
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
    assert "higher level" not in jk.CalibrationReport(calibration).agreement()._repr_html_()


def test_the_first_screen_shows_the_figures_that_the_grade_goes_by():
    rubric = PASS_FAIL + 'perfect = "It is flawless."\n[bars]\ngrade_on = "pass"\n'
    cases = replies(5, 5)
    judge = scripted({case["output"]: "perfect" for case in cases[:5]})
    calibration = calibrated(labelled_set(cases, rubric=rubric), judge)
    assert calibration[None].agreement.agreement.value == 0.5
    summary = jk.CalibrationReport(calibration).summary()._repr_html_()
    assert "<b>100%</b>matches the labels on pass or fail" in summary


def summary_of(calibration):
    return BeautifulSoup(jk.CalibrationReport(calibration).summary()._repr_html_(), "html.parser")


def test_not_yet_looks_different_from_no():
    golden = labelled_set(cases := replies(12, 8))
    useless = wrong_on(cases, {case["id"] for case in cases[::2]}, name="useless")
    pages = [summary_of(jk.certify(golden, judge)) for judge in (scripted({}), useless)]
    assert [page.select_one(".jk-answer")["class"][1] for page in pages] == ["warning", "bad"]


def test_the_first_screen_shows_what_is_held_against_the_judge_and_the_tries():
    cases = replies(20, 10)
    labels = [None if place in (3, 4) else truth(c["output"]) for place, c in enumerate(cases)]
    golden = make_set(cases, {"first": labels})
    for wrong in ("c0", "c1", "c2"):
        calibration = jk.certify(golden, wrong_on(cases, {wrong}, name=wrong))
    counted, tries, _ = (each.text for each in summary_of(calibration).select(".jk-facts dd"))
    assert (re.findall(r"\d+", counted), re.findall(r"\d+", tries)) == (["28", "30", "2"], ["3"])


@pytest.mark.slow
def test_one_miss_in_many_is_not_rounded_away_and_a_bar_of_zero_is_shown():
    cases = replies(250, 250)
    golden = labelled_set(cases, rubric=PASS_FAIL + "[bars]\nmax_false_pass = 0\n", raters=["a"])
    calibration = calibrated(golden, wrong_on(cases, {"c499"}))
    shown = [each.text for each in summary_of(calibration).select(".jk-figures b")]
    assert shown == ["99.8%", "0.996", "0.4%"]
    assert "max_false_pass 0" in jk.CalibrationReport(calibration).provenance()._repr_html_()


def test_a_drawn_set_shows_its_strata_and_what_each_count_stands_for():
    rows = [row | {"kind": truth(row["output"])} for row in replies(360, 40)]
    golden = make_set([])
    jk.draw(write_lines("outputs.jsonl", rows), golden.path, size=40, by="kind")
    for case in golden.reload().cases:
        golden.add_label(case.id, "quality", truth(case.output), rater="first")
    report = jk.CalibrationReport(calibrated(golden, scripted({})))
    section = BeautifulSoup(report.agreement()._repr_html_(), "html.parser")
    assert [each.text for each in section.select("td small")] == ["10%", "0%", "0%", "90%"]
    assert {"40 (10%)", "360 (90%)"} <= {cell.text for cell in section.select("td")}
    assert "random" not in report.provenance()._repr_html_()
