"""A gate that cannot answer says so, and leaves nothing behind that says otherwise."""

from datetime import date, timedelta
from pathlib import Path
from xml.etree import ElementTree

import pytest

import judgekit as jk
from tests.judges import (
    as_cases,
    edit,
    edit_json,
    honest,
    labelled_set,
    replies,
    scripted,
    truth,
    write_judge,
)
from tests.provider import error
from tests.support import PASS_FAIL, make_set, read_lines, write_lines

SET = Path("golden/replies")
JUDGE = SET / "judges/chat.toml"
CERTIFICATE = SET / "certificates/chat.json"
REPORT = Path("reports/replies/chat/gate/report.html")
GATE = ("gate", SET, "chat", "--min-pass-rate", "0.5")
CI_FILES = ("--junit", "j.xml", "--markdown", "m.md")


@pytest.fixture
def chat(certified):
    """A certified judge on a loopback server, and a file of good outputs."""
    write_lines("new.jsonl", replies(30, 0, prefix="n"))
    return certified


def days_ago(days):
    return str(date.today() - timedelta(days))


def ci_files():
    message = ElementTree.parse("j.xml").find(".//error").get("message")
    return message, Path("m.md").read_text(encoding="utf-8").replace("\\", "")


def add_to_judge(line):
    return lambda: edit(JUDGE, "temperature", f"{line}\ntemperature")


def in_set(file, old, new):
    return lambda: edit(SET / file, old, new)


def without_first_line(file):
    return lambda: write_lines(SET / file, read_lines(SET / file)[1:])


LEVELS = 'fail = "It is wrong."\npass = "It is right."'
STALE = {
    "missing": CERTIFICATE.unlink,
    "expired": lambda: edit_json(CERTIFICATE, date=days_ago(94)),
    "model": lambda: edit(JUDGE, "01-01", "06-01"),
    "server": lambda: edit(JUDGE, "/v1", "/v2"),
    "temperature": lambda: edit(JUDGE, "ture = 0", "ture = 1"),
    "limit": add_to_judge("max_tokens = 50"),
    "guidance": add_to_judge('guidance = "Be kind."'),
    "template": add_to_judge('prompt = "Rate {{output}}"'),
    "evidence": add_to_judge('evidence = "none"'),
    "extra": add_to_judge("extra = {seed = 1}"),
    "definition": in_set("golden.toml", "reply is right", "reply is true"),
    "level": in_set("golden.toml", "It is wrong", "It is off"),
    "pass line": in_set("golden.toml", 'pass = "pass"', ""),
    "bars": in_set("golden.toml", "[criteria", "bars.min_kappa = 0.9\n[criteria"),
    "new criterion": in_set("golden.toml", LEVELS, LEVELS + PASS_FAIL.replace("quality", "tone")),
    "case edited": in_set("cases.jsonl", "c7 is", "c7 really is"),
    "case retyped": in_set("cases.jsonl", '"c7",', '"c7", "failure": "x",'),
    "case removed": without_first_line("cases.jsonl"),
    "label edited": in_set("labels/first.jsonl", '"pass"', '"fail"'),
    "label removed": without_first_line("labels/second.jsonl"),
    "label overruled": lambda: jk.GoldenSet.open(SET).decide("c3", "quality", "fail", reason="No."),
}


@pytest.mark.parametrize("way", STALE)
@pytest.mark.slow
def test_a_stale_certificate_stops_the_gate_before_any_call(chat, cli, way):
    STALE[way]()
    outcome = cli(*GATE, "--cases", "new.jsonl", *CI_FILES, "--json")
    checked = cli("gate", SET, "chat", "--check", "--json")
    assert (outcome.code, checked.code, chat.server.requests) == (3, 3, [])
    assert outcome.json["reason"] == checked.json["reason"]
    assert all(outcome.json["next_step"] in each for each in ci_files())


HARMLESS = {
    "concurrency": (add_to_judge("concurrency = 3\ntimeout = 9\nretries = 1"), False),
    "comment": (add_to_judge("# A comment"), False),
    "prices": (add_to_judge("prices = {input = 1, output = 2}"), False),
    "review": (in_set("golden.toml", "2026-12-01", '"2026-12-02"'), False),
    "a quarter old": (lambda: edit_json(CERTIFICATE, date=days_ago(91)), False),
    "new case": (in_set("cases.jsonl", "\n", '\n{"id": "x", "output": "More."}\n'), True),
    "new label": (
        lambda: jk.GoldenSet.open(SET).add_label("c0", "quality", "fail", rater="third"),
        True,
    ),
}


@pytest.mark.parametrize("way", HARMLESS)
def test_a_harmless_change_keeps_the_certificate(chat, cli, way):
    change, warns = HARMLESS[way]
    change()
    outcome = cli("gate", SET, "chat", "--check", "--json")
    assert (outcome.code, bool(outcome.json["warnings"])) == (0, warns)


def test_a_weak_grade_and_model_labels_are_refused():
    outputs = as_cases(replies(30, 0, prefix="n"))
    few, by_model = labelled_set(replies(20, 10)), make_set(replies(40, 20), path="golden/other")
    for rater in ("one", "two"):
        rows = [
            {
                "case": case.id,
                "criterion": "quality",
                "level": truth(case.output),
                "source": "model",
            }
            for case in by_model.cases
        ]
        write_lines(by_model.labels_file(rater), rows)
    for golden in (few, by_model):
        jk.certify(golden, scripted({}))
        with pytest.raises(jk.CertificateError):
            jk.gate(golden, scripted({}), outputs, min_pass_rate=0.5)
    allowed = jk.gate(by_model, scripted({}), outputs, min_pass_rate=0.5, allow_model_labels=True)
    assert allowed.status == "green"
    assert allowed.to_dict()["criteria"]["quality"]["model_labelled"]


def test_another_model_version_stops_the_gate(chat, cli):
    chat.server.model = "mock-2026-09-09"
    outcome = cli(*GATE, "--cases", "new.jsonl", "--json")
    assert (outcome.code, outcome.json["reason"]["code"]) == (3, "unexpected_model")
    assert len(chat.server.requests) < 30
    saved = chat.judge.run(chat.golden.rubric, jk.read_cases("new.jsonl")).save("v.jsonl")
    outcome = cli(*GATE, "--verdicts", saved, "--json")
    assert (outcome.code, outcome.json["reason"]["code"]) == (3, "verdicts_of_another_model")


def test_a_newer_format_is_refused_by_name(chat, cli):
    edit_json(CERTIFICATE, format=9, criteria="anything")
    outcome = cli("gate", SET, "chat", "--check")
    assert (outcome.code, "format 9" in outcome.err) == (2, True)


@pytest.mark.parametrize("command", [GATE, ("rate", SET, "chat")])
@pytest.mark.parametrize("way", ["no header", "stopped", "unscored", "ids"])
def test_no_text_of_a_case_reaches_the_files_for_ci(chat, cli, command, way):
    rows = [{"id": f"SECRET {n}", "output": f"SECRET {n} is bad."} for n in range(20)]
    source = write_lines("new.jsonl", rows)
    if way == "no header":
        (source := Path("new.csv")).write_text("SECRET one,SECRET two\na,b\n")
    replies_by_way = {"stopped": error(401, "SECRET"), "unscored": "I cannot rate SECRET."}
    chat.server.reply = replies_by_way.get(way, honest)
    outcome = cli(*command, "--cases", source, *CI_FILES)
    assert "SECRET" not in Path("j.xml").read_text() + Path("m.md").read_text()
    assert outcome.code == {"no header": 2, "stopped": 3}.get(way, outcome.code)


def test_a_stopped_run_names_its_step_in_every_format(chat, cli):
    outcome = cli(*GATE, "--cases", "new.jsonl", "--max-calls", 3, *CI_FILES, "--json")
    assert (outcome.code, outcome.json["reason"]["code"]) == (3, "out_of_calls")
    assert all(outcome.json["next_step"] in each for each in ci_files())


def test_one_cap_on_calls_covers_both_releases(chat):
    old, new = (as_cases(replies(10, 0, prefix=prefix)) for prefix in "on")
    with pytest.raises(jk.RunStoppedError):
        jk.rate(chat.golden, chat.judge, new, against=old, max_calls=15)
    assert len(chat.server.requests) <= 15


@pytest.mark.parametrize("keep", [29, 0])
def test_a_cut_or_empty_file_is_refused(chat, cli, keep):
    saved = chat.judge.run(chat.golden.rubric, jk.read_cases("new.jsonl")).save("v.jsonl")
    assert cli(*GATE, "--verdicts", write_lines(saved, read_lines(saved)[:keep])).code == 2
    assert cli(*GATE, "--cases", write_lines("none.jsonl", [])).code == 2


@pytest.mark.parametrize(
    "options", [("--cases", "new.jsonl"), ("--raw",), ("--max-drop", "0"), ("--save-baseline", "x")]
)
def test_check_refuses_what_it_would_ignore(chat, cli, options):
    assert cli("gate", SET, "chat", "--check", *options).code == 2


@pytest.mark.parametrize("way", ["red", "sample", "no certificate", "bad judge", "bad outputs"])
@pytest.mark.slow
def test_no_report_outlives_the_next_run(chat, cli, way):
    old = [write_lines(REPORT, ["Green"]), write_lines(REPORT.with_suffix(".ipynb"), ["Green"])]
    old.append(write_lines(REPORT.parents[1] / "gate-sample/report.html", ["Green"]))
    write_lines("new.jsonl", replies(0, 20, prefix="n"))
    assert cli("gate", SET, "chat", "--check").code == 0
    assert cli(*GATE, "--cases", "new.jsonl", "--dry-run").code == 0
    assert REPORT.exists()
    spoil = {
        "no certificate": CERTIFICATE.unlink,
        "bad judge": lambda: edit(JUDGE, "model =", "model"),
        "bad outputs": Path("new.jsonl").unlink,
    }
    spoil.get(way, lambda: None)()
    assert cli(*GATE, "--cases", "new.jsonl", *(("--sample", 3) if way == "sample" else ())).code
    assert not any(file.exists() for file in old)


@pytest.mark.slow
def test_a_cascade_that_never_escalated_in_calibration_can_still_gate(chat):
    write_judge(chat.golden, chat.server, "strong", "openai/strong-2026-01-01")
    judge = write_judge(chat.golden, chat.server, extra='escalate_to = "strong"')
    jk.certify(chat.golden, judge)
    chat.server.reply = lambda body: honest(body) if "strong" in body["model"] else "Hmm."
    assert jk.gate(chat.golden, judge, "new.jsonl", min_pass_rate=0.5).status == "green"
