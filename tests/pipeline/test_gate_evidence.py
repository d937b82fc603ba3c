"""A gate that lacks evidence is never green, and leaves nothing behind that says it was."""

import json
from pathlib import Path

import pytest

import judgekit as jk
from tests.judges import as_cases, edit, labelled_set, replies, scripted, truth
from tests.support import PAIRWISE, PASS_FAIL, make_set, read_lines, write_lines

SET = Path("golden/replies")
GATE = ("gate", SET, "chat", "--min-pass-rate", "0.9")
REPORT = Path("reports/replies/chat/gate/report.html")


def certified_function(**fields):
    golden, judge = labelled_set(replies(40, 20, **fields)), scripted({})
    jk.certify(golden, judge)
    return golden, judge


def two_criteria():
    cases = replies(40, 20)
    golden = labelled_set(cases, rubric=PASS_FAIL + PASS_FAIL.replace("quality", "tone"))
    for rater in golden.raters():
        labels = read_lines(golden.labels_file(rater))
        write_lines(golden.labels_file(rater), labels + [x | {"criterion": "tone"} for x in labels])
    jk.certify(golden, scripted({}))
    return golden, scripted({})


@pytest.mark.parametrize(
    ("good", "cases", "threshold", "words"),
    [
        (224, 250, 0.9, "The pass rate, 89.6%, is under the threshold of 90%."),
        (2, 3, 0.6667, "The pass rate, 66.667%, is under the threshold of 66.67%."),
        (9, 10, 0.9, "The pass rate, 90%, meets the threshold of 90%."),
        (226, 250, 0.903, "The pass rate, 90.4%, meets the threshold of 90.3%."),
        (249, 250, 1, "The pass rate, 99.6%, is under the threshold of 100%."),
    ],
)
def test_the_rate_is_shown_on_its_own_side_of_the_threshold(good, cases, threshold, words):
    outputs = as_cases(replies(good, cases - good, prefix="n"))
    assert words in str(jk.gate(*certified_function(), outputs, min_pass_rate=threshold))


def test_a_rate_that_cannot_be_corrected_is_not_called_too_wide():
    result = jk.gate(*certified_function(), as_cases(replies(9, 1)), min_pass_rate=0.5)
    gated = result.criteria["quality"]
    rate = gated.rate.model_copy(update={"corrected": None})
    gated = gated.model_copy(update={"corrected": True, "rate": rate})
    assert gated.status == "undecided"
    assert gated.sentence.startswith("There is no corrected pass rate")


def saved_run(judge, *, counted, keep):
    path = judge.run(jk.GoldenSet.open(SET).rubric, as_cases(replies(40, 60, prefix="n"))).save(
        "v.jsonl"
    )
    write_lines(path, read_lines(path)[:keep])
    if not counted:
        card = json.loads(Path("v.run.json").read_text())
        del card["verdicts"]
        Path("v.run.json").write_text(json.dumps(card))
    return path


@pytest.mark.parametrize("keep", [40, 99, 0])
def test_a_cut_verdict_file_is_refused(certified, cli, keep):
    outcome = cli(*GATE, "--verdicts", saved_run(certified.judge, counted=True, keep=keep))
    assert outcome.code == 2
    assert f"holds {keep} verdicts, but the .run.json beside it records 100" in outcome.err


def test_a_cut_file_without_a_count_is_noticed_by_the_calls_it_took(certified):
    with pytest.warns(jk.JudgekitWarning, match="100 calls. Unless some were retries, it is cut"):
        jk.Run.load(saved_run(certified.judge, counted=False, keep=40))
    for judge in (certified.judge, scripted({})):  # From the cache, and never retried.
        assert len(jk.Run.load(saved_run(judge, counted=False, keep=100)).verdicts) == 100
        with pytest.raises(jk.InputError, match="holds 40 verdicts"):
            jk.Run.load(saved_run(judge, counted=False, keep=40))


def test_every_output_needs_a_verdict_on_every_criterion():
    golden, judge = two_criteria()
    run = judge.run(golden.rubric, as_cases(replies(8, 2, prefix="n")))
    kept = [v for v in run.verdicts if v.criterion == "quality" or v.score == "pass"]
    with pytest.raises(jk.InputError, match="2 outputs with no verdict on tone: n8, n9"):
        jk.gate(golden, judge, jk.Run(run.judge, kept), min_pass_rate=0.7)


@pytest.mark.parametrize(
    "options",
    [
        ("--cases", "new.jsonl", "--min-pass-rate", "0.9"),
        ("--verdicts", "new.jsonl"),
        ("--corrected",),
        ("--save-baseline", "release"),
    ],
)
def test_check_refuses_what_it_would_ignore(certified, cli, options):
    write_lines("new.jsonl", replies(0, 5, prefix="n"))
    outcome = cli("gate", SET, "chat", "--check", *options)
    assert (outcome.code, "judges nothing" in outcome.err) == (2, True)


def test_a_dry_run_on_verdicts_plans_no_call(certified, cli):
    options = ("--verdicts", saved_run(certified.judge, counted=True, keep=100), "--dry-run")
    assert "100 verdicts, so there is no call to make" in cli(*GATE, *options).out
    outcome = cli(*GATE, *options, "--json")
    assert (outcome.code, outcome.json["calls"], Path("reports").exists()) == (0, 0, False)


def test_missing_references_are_pointed_out():
    golden, judge = certified_function(reference="The answer.")
    bare, whole = replies(4, 0, prefix="n"), replies(1, 0, prefix="m", reference="Yes.")

    def warnings(outputs):
        return " ".join(jk.gate(golden, judge, outputs, min_pass_rate=0.5).warnings)

    assert 'columns={"reference": "COLUMN"}' in warnings(as_cases(bare))
    assert 'columns={"reference": "COLUMN"}' in warnings(judge.run(golden.rubric, as_cases(bare)))
    assert "missing in 4 of these outputs" in warnings(as_cases(bare + whole))
    assert "reference" not in warnings(as_cases(whole))
    with pytest.warns(jk.JudgekitWarning, match="reference"):
        jk.assert_passes(golden, judge, "quality", "This is good.")


def test_saved_verdicts_need_the_context_too():
    golden, judge = certified_function(context="Facts.")
    run = judge.run(golden.rubric, as_cases(replies(5, 0, prefix="n")))
    with pytest.raises(jk.InputError, match='"context": "COLUMN"'):
        jk.gate(golden, judge, run, min_pass_rate=0.5)


def test_empty_outputs_that_pass_are_pointed_out():
    golden, judge = labelled_set(replies(40, 20)), scripted({" ": "pass"})
    jk.certify(golden, judge)
    result = jk.gate(golden, judge, [jk.Case(id="blank", output=" ")], min_pass_rate=1)
    assert "passed 1 empty output (blank)" in " ".join(result.warnings)


def test_a_small_green_sample_says_what_it_cannot_rule_out():
    golden, judge = certified_function()
    outputs = as_cases(replies(100, 0, prefix="n"))
    small, large = (jk.gate(golden, judge, outputs, min_pass_rate=0.9, sample=n) for n in (5, 60))
    assert ["cannot rule out" in str(result) for result in (small, large)] == [True, False]


@pytest.mark.parametrize("named", [None, "release"])
def test_gating_one_criterion_keeps_the_others_baseline(named):
    golden, judge = two_criteria()

    def night(criterion, good, **options):
        outputs = as_cases(replies(good, 100 - good, prefix=f"{criterion}{good}-"))
        return jk.gate(golden, judge, outputs, min_pass_rate=0.5, criteria=criterion, **options)

    for criterion in ("quality", "tone", "tone"):
        night(criterion, 100, save_baseline=named)
    for criterion in ("quality", "tone"):
        [change] = night(criterion, 60, baseline=named).changes
        assert change.startswith(f"{criterion} fell 40 points overall")


def test_a_baseline_that_lacks_the_criterion_says_so():
    golden, judge = two_criteria()
    outputs = as_cases(replies(10, 0, prefix="n"))
    jk.gate(golden, judge, outputs, min_pass_rate=0.5, criteria="tone", save_baseline="old")
    result = jk.gate(golden, judge, outputs, min_pass_rate=0.5, baseline="old")
    assert "quality is not in the baseline old, so it was compared with nothing." in result.warnings


@pytest.mark.parametrize("way", ["red", "sample", "no certificate", "bad judge", "bad outputs"])
def test_no_report_outlives_the_next_run(certified, cli, way):
    old = [write_lines(REPORT, ["Green"]), write_lines(REPORT.with_suffix(".ipynb"), ["Green"])]
    write_lines("new.jsonl", replies(0, 5, prefix="n"))
    assert cli("gate", SET, "chat", "--check").code == 0
    assert cli(*GATE, "--cases", "new.jsonl", "--dry-run").code == 0
    assert REPORT.exists()
    spoil = {
        "no certificate": certified.certificate.unlink,
        "bad judge": lambda: edit(certified.judge.path, "model =", "model"),
        "bad outputs": Path("new.jsonl").unlink,
    }
    spoil.get(way, lambda: None)()
    assert cli(*GATE, "--cases", "new.jsonl", *(("--sample", 3) if way == "sample" else ())).code
    assert not any(file.exists() for file in old)


def test_a_refusal_in_python_removes_the_report_too(certified):
    write_lines(REPORT, ["Green"])
    certified.certificate.unlink()
    with pytest.raises(jk.CertificateError):
        jk.gate(certified.golden, certified.judge, as_cases(replies(5, 0)), min_pass_rate=0.5)
    assert not REPORT.exists()


def test_an_earlier_result_gets_no_report():
    golden, judge = certified_function()
    green, _ = (jk.gate(golden, judge, as_cases(replies(n, 1)), min_pass_rate=0.5) for n in (9, 0))
    with pytest.raises(jk.InputError, match="later run"):
        jk.gate_report(golden, green)


def test_the_report_shows_unscored_cases_and_does_not_refer_to_itself():
    outputs = as_cases(replies(0, 30, prefix="n"))
    golden, judge = labelled_set(replies(40, 20)), scripted({outputs[-1].output: "Hmm."})
    jk.certify(golden, judge)
    jk.gate(golden, judge, outputs, min_pass_rate=0.5)
    report = jk.GateReport(golden, "reports/replies/scripted/gate")
    cases = report.worst_cases()._repr_html_()
    assert ("1 of them unscored" in cases, "<b>n29</b>" in cases) == (True, True)
    assert "--report" not in report.summary()._repr_html_()


@pytest.mark.parametrize("kind", ["gate", "calibration"])
def test_any_way_of_writing_false_switches_texts_off(kind):
    for word in ("False", "FALSE", "no", "off"):
        assert jk.Template(kind, parameters={"texts": word}).parameters["texts"] is False
    assert jk.Template(kind, parameters={"title": "No"}).parameters["title"] == "No"
    with pytest.raises(jk.InputError, match="texts is true or false, not 'none'"):
        jk.Template(kind, parameters={"texts": "none"})


@pytest.mark.parametrize(
    ("pairs", "word", "status"),
    [(4, "bad", "undecided"), (2, "good", "undecided"), (10, "good", "green")],
)
def test_regress_is_not_green_on_a_handful_of_pairs(pairs, word, status):
    def better(case, _):
        a, b = (truth(text) == "pass" for text in (case.output, case.output_b))
        return "tie" if a == b else "ab"[b]

    words = ("good", "bad")
    cases = [
        {"id": n, "output": f"{n} is {words[n % 2]}", "output_b": f"{n} is {words[1 - n % 2]}"}
        for n in range(60)
    ]
    golden = make_set(cases, dict.fromkeys(("first", "second"), "ab" * 30), rubric=PAIRWISE)
    judge = jk.Judge.from_function(better)
    jk.certify(golden, judge)
    old = [jk.Case(id=n, output=f"Old {n} is good") for n in range(pairs)]
    new = [jk.Case(id=n, output=f"New {n} is {word}") for n in range(pairs)]
    assert jk.regress(golden, judge, old, new).status == status


def test_a_green_on_a_file_that_was_cut_short_says_so(certified):
    def gate(size, **options):
        outputs = as_cases(replies(size, 0, prefix="n"))
        return jk.gate(certified.golden, certified.judge, outputs, min_pass_rate=0.7, **options)

    whole, cut = gate(40), gate(2)
    assert not whole.warnings
    assert "says little" not in str(whole)
    assert cut.warnings == [
        "This run has 2 outputs, and the previous run had 40. Check that the file is whole."
    ]
    assert "With only 2 outputs, this says little" in str(cut)
    assert gate(2, corrected=True).status == "undecided"


def test_one_rate_is_rounded_one_way(certified):
    outputs = as_cases(replies(143, 57, prefix="n"))
    result = jk.gate(certified.golden, certified.judge, outputs, min_pass_rate=0.7)
    assert "The pass rate, 72%, meets" in str(result)
    assert "143 of 200: 72%" in str(result)


def test_a_green_that_people_would_not_share_says_so():
    def lenient(case, _):
        return "pass" if case.output.split()[1].endswith("7") else truth(case.output)

    golden, judge = labelled_set(replies(60, 60)), jk.Judge.from_function(lenient)
    jk.certify(golden, judge)
    outputs = as_cases(replies(100, 100, prefix="n"))
    for threshold, is_warned in ((0.53, True), (0.45, False)):
        result = jk.gate(golden, judge, outputs, min_pass_rate=threshold)
        assert (result.status, "would probably find less" in str(result)) == ("green", is_warned)


@pytest.mark.parametrize("outputs", ["outputs.csv", Path("outputs.csv"), [{"output": "Hi."}]])
def test_a_file_or_rows_in_place_of_cases_is_told_how_to_read_them(certified, outputs):
    golden, judge = certified.golden, certified.judge
    for call in (
        lambda: jk.gate(golden, judge, outputs, min_pass_rate=0.7),
        lambda: jk.spot_check(golden, judge, outputs),
        lambda: judge.run(golden.rubric, outputs),
    ):
        with pytest.raises(jk.InputError, match="read_cases"):
            call()
