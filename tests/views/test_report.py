import json
import sys
from pathlib import Path

import nbformat
import pytest

import judgekit as jk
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
from tests.support import write_lines

pytestmark = pytest.mark.slow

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
    assert (tried, page.locator("script, .jk-case td, i").count()) == ([], 0)
    assert page.locator("mark").all_inner_texts() == ["cake"]
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 4
    assert page.inner_text(".jk-answer") == "Yes. This judge may gate releases."
    assert page.locator(".jk-next").bounding_box()["y"] < 800

    # The server has gone, and so has the cache.
    Path(".judgekit/cache.sqlite").unlink()
    again = cli("report", golden.path, "chat", "--no-texts", "--json").json
    assert again["criteria"] == first["criteria"]
    without = Path(again["report"]).read_text(encoding="utf-8")
    assert "odd1" in without
    assert not [words for words in ("cake", "never ends", "Fine.") if words in without]


def test_a_template_of_ones_own(cli):
    cells = [
        nbformat.v4.new_code_cell(
            'folder = ""\nmin_kappa = 0.6', metadata={"tags": ["parameters"]}
        ),
        nbformat.v4.new_code_cell(
            "import sys\nassert min_kappa < 0.9, 'too strict'\nprint(sys.prefix, min_kappa)"
        ),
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
        failed = cli(*command, "min_kappa=0.95")
    assert (failed.code, "too strict" in failed.err, report.exists()) == (2, True, False)


def test_a_huge_report_stays_small_and_says_what_it_left_out():
    cases = [{"id": i, "output": f"{i} is good " + "<&>" * 2000} for i in range(600)]
    calibration = calibrated(labelled_set(cases), wrong_on(cases, set(range(600))))
    section = jk.CalibrationReport(calibration).disagreements()._repr_html_()
    assert len(section.encode()) < 5_000_000
    assert "more characters are left out" in section
    assert "To keep this file small" in section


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
