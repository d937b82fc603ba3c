import random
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
    judged_output,
    labelled_set,
    replies,
    scripted,
    truth,
    write_judge,
    wrong_on,
)
from tests.provider import error
from tests.support import PAIRWISE, PASS_FAIL, make_set, read_lines, write_lines

SET = Path("golden/replies")
JUDGE = SET / "judges/chat.toml"
CERTIFICATE = SET / "certificates/chat.json"


def gate(cli, rows, *options):
    write_lines("new.jsonl", rows)
    return cli("gate", SET, "chat", "--cases", "new.jsonl", *options)


def days_ago(days):
    return str(date.today() - timedelta(days))


@pytest.mark.parametrize(("threshold", "code"), [("0.9", 0), ("90%", 0), ("quality=0.91", 1)])
def test_the_gate_holds_the_raw_rate_to_the_threshold(certified, cli, threshold, code):
    rows = replies(18, 0, prefix="n", tags=["easy"]) + replies(0, 2, prefix="m", tags=["hard"])
    outcome = gate(cli, rows, "--min-pass-rate", threshold, "--json")
    found = outcome.json["criteria"]["quality"]
    assert (outcome.code, found["pass_rate"], found["estimator"]) == (code, 0.9, "rogan_gladen")
    assert {tag: each["pass_rate"] for tag, each in found["by_tag"].items()} == {
        "easy": 1,
        "hard": 0,
    }


@pytest.mark.parametrize("threshold", [None, "0", "90", "nan", "high", "qualty=0.9"])
def test_a_threshold_that_can_fail_is_required(certified, cli, threshold):
    options = ("--min-pass-rate", threshold) if threshold else ()
    assert gate(cli, replies(5, 0, prefix="n"), *options).code == 2
    assert not certified.server.requests


def test_outputs_need_the_texts_that_the_judge_was_calibrated_with():
    golden, judge = labelled_set(replies(40, 20, input="Why?", context="Facts.")), scripted({})
    jk.certify(golden, judge)

    def warnings(**texts):
        outputs = as_cases(replies(4, 1, prefix="n", **texts))
        return jk.gate(golden, judge, outputs, min_pass_rate=0.5).warnings

    assert warnings(input="How?", context="Other facts.") == []
    assert 'columns={"input": "COLUMN"}' in warnings(context="Other facts.")[0]
    with pytest.raises(jk.InputError, match='"context": "COLUMN"'):
        warnings(input="How?")


def test_a_red_gate_names_outputs_that_did_not_pass(certified, cli):
    outcome = gate(cli, replies(1, 2, prefix="n"), "--min-pass-rate", "0.9")
    assert "Not passed: n1, n2." in outcome.out


def test_no_outputs_is_never_green(certified, cli):
    assert gate(cli, [], "--min-pass-rate", "0.5").code == 2


def test_unscored_cases_never_help(certified, cli):
    certified.server.reply = lambda body: "Hmm." if "bad" in judged_output(body) else honest(body)
    outcome = gate(cli, replies(8, 2, prefix="n"), "--min-pass-rate", "0.9", "--json")
    found = outcome.json["criteria"]["quality"]
    assert (outcome.code, found["pass_rate"], found["unscored"]) == (1, 0.8, 2)


@pytest.mark.parametrize(("threshold", "code"), [(0.5, 0), (0.8, 3), (0.97, 1)])
def test_the_corrected_gate_goes_by_the_whole_interval(certified, cli, threshold, code):
    rows = replies(80, 20, prefix="n")
    assert gate(cli, rows, "--min-pass-rate", threshold, "--corrected").code == code


def add_to_judge(line):
    return lambda: edit(JUDGE, "temperature", f"{line}\ntemperature")


def in_set(file, old, new):
    return lambda: edit(SET / file, old, new)


def without_first_line(file):
    return lambda: write_lines(SET / file, read_lines(SET / file)[1:])


LEVELS = 'fail = "It is wrong."\npass = "It is right."'
STALE = {
    "missing": (CERTIFICATE.unlink, "has no certificate"),
    "expired": (lambda: edit_json(CERTIFICATE, date=days_ago(94)), "has expired"),
    "model": (lambda: edit(JUDGE, "01-01", "06-01"), "to openai/mock-2026-06-01"),
    "server": (lambda: edit(JUDGE, "/v1", "/v2"), "base_url has changed"),
    "temperature": (lambda: edit(JUDGE, "ture = 0", "ture = 1"), "from 0.0 to 1.0"),
    "limit": (add_to_judge("max_tokens = 50"), "max_tokens has changed from unset to 50"),
    "guidance": (add_to_judge('guidance = "Be kind."'), "the prompt has changed"),
    "template": (add_to_judge('prompt = "Rate {{output}}"'), "the prompt has changed"),
    "evidence": (add_to_judge('evidence = "none"'), "evidence has changed"),
    "extra": (add_to_judge("extra = {seed = 1}"), "[extra] table has changed"),
    "definition": (in_set("golden.toml", "reply is right", "reply is true"), "wording"),
    "level": (in_set("golden.toml", "It is wrong", "It is off"), "wording"),
    "pass line": (in_set("golden.toml", 'pass = "pass"', ""), "pass line has changed"),
    "bars": (in_set("golden.toml", "[criteria", "bars.min_kappa = 0.9\n[criteria"), "min_kappa"),
    "new criterion": (
        in_set("golden.toml", LEVELS, LEVELS + PASS_FAIL.replace("quality", "tone")),
        "tone: the certificate does not cover",
    ),
    "case edited": (in_set("cases.jsonl", "c7 is", "c7 really is"), "1 case edited since: c7"),
    "case retyped": (in_set("cases.jsonl", '"c7",', '"c7", "failure": "x",'), "edited since: c7"),
    "case removed": (without_first_line("cases.jsonl"), "1 case removed since: c0"),
    "label edited": (in_set("labels/first.jsonl", '"pass"', '"fail"'), "differently since: c0"),
    "label removed": (without_first_line("labels/second.jsonl"), "differently since: c0"),
    "label overruled": (
        lambda: jk.GoldenSet.open(SET).decide("c3", "quality", "fail", reason="No."),
        "differently since: c3",
    ),
}


@pytest.mark.parametrize("way", STALE)
def test_a_stale_certificate_stops_the_gate_before_any_call(certified, cli, way):
    spoil, message = STALE[way]
    spoil()
    outcome = gate(cli, replies(5, 0, prefix="n"), "--min-pass-rate", "0.5")
    checked = cli("gate", SET, "chat", "--check")
    assert (outcome.code, checked.code, certified.server.requests) == (3, 3, [])
    assert message in outcome.err
    assert message in checked.out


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
def test_a_harmless_change_keeps_the_certificate(certified, cli, way):
    change, warns = HARMLESS[way]
    change()
    outcome = cli("gate", SET, "chat", "--check", "--json")
    assert (outcome.code, bool(outcome.json["warnings"])) == (0, warns)


def test_a_weak_grade_and_model_labels_are_refused():
    golden = labelled_set(replies(20, 10))
    jk.certify(golden, scripted({}))
    assert "grade is trends" in jk.check_certificate(golden, scripted({})).problems[0]

    golden = make_set(replies(40, 20), path="golden/by-model")
    for rater in ("one", "two"):
        for case in golden.cases:
            golden.add_label(case.id, "quality", truth(case.output), rater=rater, source="model")
    assert jk.certify(golden, scripted({})).answer[0].startswith("Not yet")
    assert "60 model-labelled" in jk.check_certificate(golden, scripted({})).problems[0]
    assert jk.check_certificate(golden, scripted({}), allow_model_labels=True).valid


def test_another_model_version_stops_the_gate_and_warns_a_run(certified, cli):
    certified.server.model = "mock-2026-09-09"
    outcome = gate(cli, replies(50, 0, prefix="n"), "--min-pass-rate", "0.5")
    assert (outcome.code, "mock-2026-09-09" in outcome.err) == (3, True)
    assert len(certified.server.requests) < 50
    with pytest.warns(jk.JudgekitWarning, match="now answers as mock-2026-09-09"):
        jk.certify(certified.golden, certified.judge, cache=False)
    assert gate(cli, replies(50, 0, prefix="n"), "--min-pass-rate", "0.5").code == 0


def test_only_an_expired_certificate_is_renewed_past_the_cache(certified):
    jk.certify(certified.golden, certified.judge)
    assert not certified.server.requests
    edit_json(CERTIFICATE, date=days_ago(100))
    with pytest.warns(jk.JudgekitWarning, match="expired"):
        jk.certify(certified.golden, certified.judge)
    assert len(certified.server.requests) == 60
    assert jk.check_certificate(certified.golden, certified.judge).valid


def test_a_newer_format_is_refused_by_name(certified, cli):
    edit_json(CERTIFICATE, format=2, criteria="anything")
    outcome = cli("gate", SET, "chat", "--check")
    assert (outcome.code, "format 2 is newer" in outcome.err) == (2, True)


def test_junit_and_markdown(certified, cli):
    rows = replies(8, 2, prefix="n", tags=["<b>|@all [x](y)"])
    files = ("--junit", "j.xml", "--markdown", "m.md")
    gate(cli, rows, "--min-pass-rate", "0.9", *files)
    suite = ElementTree.parse("j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert "80%" in suite.find("testcase[@name='quality']/failure").get("message")
    assert "| \\<b\\>\\|@\u200ball \\[x\\](y) |" in Path("m.md").read_text(encoding="utf-8")

    certified.server.reply = error(401)
    outcome = gate(cli, replies(5, 0, prefix="o"), "--min-pass-rate", "0.5", *files, "--json")
    assert (outcome.code, "key was refused" in outcome.json["error"]) == (3, True)
    assert ElementTree.parse("j.xml").find("testsuite").get("errors") == "1"
    assert "no trustworthy answer" in Path("m.md").read_text(encoding="utf-8")


def test_a_saved_run_can_be_gated_with_no_call(certified, cli):
    write_lines("new.jsonl", replies(9, 1, prefix="n"))
    assert (
        cli("run", SET, "chat", "--cases", "new.jsonl", "--out", "v.jsonl", "--json").json["calls"]
        == 10
    )
    assert cli("gate", SET, "chat", "--verdicts", "v.jsonl", "--min-pass-rate", "0.95").code == 1
    assert len(certified.server.requests) == 10


def test_assert_passes(certified):
    assert jk.assert_passes(SET, "chat", "quality", "This one is good.").score == "pass"
    with pytest.raises(AssertionError, match=r"(?s)quality is fail.*quote: This one.*I read it"):
        jk.assert_passes(SET, "chat", "quality", "This one is bad.")
    certified.server.reply = "Hmm."
    with pytest.raises(AssertionError, match="unscored"):
        jk.assert_passes(SET, "chat", "quality", "That one is good.")
    CERTIFICATE.unlink()
    with pytest.raises(jk.CertificateError):
        jk.assert_passes(SET, "chat", "quality", "This one is good.")


def night(name, multi_good, other_good=180):
    multi = replies(multi_good, 200 - multi_good, prefix=f"{name}m", tags=["multi-document"])
    return as_cases(multi + replies(other_good, 200 - other_good, prefix=name, tags=["single"]))


def test_nightly_changes_are_named_only_beyond_noise():
    golden, judge = labelled_set(replies(40, 20)), scripted({})
    jk.certify(golden, judge)

    def run(cases, **options):
        return jk.gate(golden, judge, cases, min_pass_rate=0.5, **options)

    assert run(night("a", 196), save_baseline="release").baseline is None
    assert run(night("b", 194, 183)).changes == []
    assert run(night("s", 0), sample=20).sampled
    [change] = run(night("c", 176, 186)).changes
    assert change.startswith("quality fell 9 points on multi-document cases")
    named = run(night("d", 176, 186), baseline="release")
    assert ("fell 10 points" in named.changes[0], named.warnings) == (True, [])

    judge = scripted({}, prompt="another")
    jk.certify(golden, judge)
    assert "another judge" in run(night("e", 176)).warnings[0]


@pytest.mark.parametrize("seed", range(5))
def test_the_story_of_a_dashboard_at_94_percent(seed):
    """The judge fails only curt replies. People also fail long, polite ones that solve nothing.

    People pass 68% of all 400. The labels are a random 100, under each of the first five seeds.
    """
    courtesy = " Thank you so much for your patience, we truly value you."
    outputs = (
        [f"Fix {i} is good: restart it." + courtesy * (1 + i % 2) for i in range(272)]
        + [f"Note {i} is empty." + courtesy * (1 + i % 3) for i in range(104)]
        + [f"No {i}." for i in range(24)]
    )
    write_lines(
        "outputs.jsonl", [{"id": f"o{i}", "output": text} for i, text in enumerate(outputs)]
    )
    Path("rubric.toml").write_text(PASS_FAIL)
    judge = jk.Judge.from_function(lambda case, _: "pass" if len(case.output) > 60 else "fail")
    golden = jk.draw(
        "outputs.jsonl", SET, size=100, method="random", seed=seed, rubric="rubric.toml"
    ).golden
    for case in golden.cases:
        for rater in ("first", "second"):
            golden.add_label(case.id, "quality", truth(case.output), rater=rater)

    result, cases = (
        jk.certify(golden, judge, probes=True)["quality"],
        jk.read_cases("outputs.jsonl"),
    )
    assert (result.grade.name, result.agreement.leaning) == ("unusable", "lenient")
    assert result.bias["length"].finding == "found"
    with pytest.raises(jk.CertificateError, match="grade is unusable"):
        jk.gate(golden, judge, cases, min_pass_rate=0.9)
    rate = jk.pass_rate(golden, judge.run(golden.rubric, cases), "quality")
    assert (rate.raw.value, rate.estimator) == (0.94, "ppi++")
    assert rate.corrected.low < 272 / 400 < rate.corrected.high < 0.85


def test_labels_drawn_by_verdict_correct_their_own_outputs_and_others():
    rows = replies(300, 100, prefix="n")
    judge = wrong_on(rows, {f"n{i}" for i in range(300, 350)})
    write_lines(
        "all.jsonl", [row | {"said": "fail" if i >= 350 else "pass"} for i, row in enumerate(rows)]
    )
    Path("rubric.toml").write_text(PASS_FAIL)
    golden = jk.draw(
        "all.jsonl", SET, size=80, method="by_verdict", by="said", rubric="rubric.toml"
    ).golden
    for case in golden.cases:
        golden.add_label(case.id, "quality", truth(case.output), rater="first")
    jk.certify(golden, judge)
    rate = jk.pass_rate(golden, judge.run(golden.rubric, as_cases(rows)), "quality")
    assert (rate.raw.value, rate.estimator) == (0.875, "stratified")
    assert rate.corrected.low < 0.75 < rate.corrected.high
    others = judge.run(golden.rubric, as_cases(replies(9, 1, prefix="x")))
    assert jk.pass_rate(golden, others, "quality").estimator == "rogan_gladen"


@pytest.fixture
def pair_judge():
    sides = random.Random(0).choices("ab", k=60)
    texts = {"a": ("is good", "is bad"), "b": ("is bad", "is good")}
    cases = [
        {"id": i, "output": f"{i} {texts[side][0]}", "output_b": f"{i} {texts[side][1]}"}
        for i, side in enumerate(sides)
    ]
    golden = make_set(cases, {"first": sides, "second": sides}, rubric=PAIRWISE)
    (golden.path / "judges").mkdir()
    (golden.path / "judges/pairs.toml").write_text('model = "python/rules.py:judge"')
    (golden.path / "judges/rules.py").write_text(
        "def judge(case, criterion):\n"
        "    if 'odd' in case.output + case.output_b: return 'Hmm.'\n"
        "    return 'b' if 'good' in case.output_b and 'bad' in case.output else 'a'\n"
    )
    jk.certify(golden, jk.Judge.open("pairs", within=SET))


@pytest.mark.parametrize(
    ("old", "new", "code", "record"),
    [
        ("g" * 30 + "b" * 10, "b" * 15 + "g" * 17 + "b" * 8, 1, (2, 23, 15, "worse")),
        ("b" * 20 + "g" * 20, "g" * 40, 0, (20, 20, 0, "better")),
        ("gb" * 20, "bg" * 20, 0, (20, 0, 20, "no clear difference")),
        ("g" * 40, "g" * 30 + "o" * 10, 3, (0, 30, 0, "no clear difference")),
    ],
)
def test_regress(pair_judge, cli, old, new, code, record):
    words = {"g": "good", "b": "bad", "o": "odd"}
    for name, letters in (("old", old), ("new", new)):
        rows = [
            {"input": f"q{i}", "output": f"{name} {words[x]}", "tags": "all"}
            for i, x in enumerate(letters)
        ]
        write_lines(f"{name}.jsonl", rows[::-1] if name == "new" else rows)
    outcome = cli("regress", SET, "pairs", "old.jsonl", "new.jsonl", "--json")
    found = outcome.json["criteria"]["quality"]
    assert outcome.code == code
    assert tuple(found[key] for key in ("wins", "ties", "losses", "outcome")) == record
    assert found["by_tag"]["all"]["losses"] == record[2]
    assert record[3] in cli("regress", SET, "pairs", "old.jsonl", "new.jsonl").out


def test_regress_refuses_a_missing_output_and_edited_code(pair_judge, cli):
    write_lines("old.jsonl", replies(5, 0))
    write_lines("new.jsonl", replies(4, 0))
    assert "only one of the files: c4" in cli("regress", SET, "pairs", "old.jsonl", "new.jsonl").err
    edit(SET / "judges/rules.py", "odd", "even")
    assert "code has changed" in cli("regress", SET, "pairs", "old.jsonl", "old.jsonl").err


def test_a_cascade_that_never_escalated_in_calibration_can_still_gate(certified):
    golden, server = certified.golden, certified.server
    write_judge(golden, server, "strong", "openai/strong-2026-01-01")
    judge = write_judge(golden, server, extra='escalate_to = "strong"')
    assert "nothing of the second" in " ".join(jk.certify(golden, judge)["quality"].grade.warnings)
    server.reply = lambda body: honest(body) if "strong" in body["model"] else "Hmm."
    result = jk.gate(golden, judge, as_cases(replies(5, 0, prefix="n")), min_pass_rate=1)
    assert result.status == "green"
