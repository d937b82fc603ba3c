"""Neither trying again nor changing the evidence earns a grade, and there is always a way on."""

import json
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import judgekit as jk
from tests.judges import (
    add_cases,
    calibrated,
    codes,
    days_later,
    delete_cases,
    edit,
    honest,
    labelled_set,
    replies,
    scripted,
    truth,
    write_judge,
    wrong_on,
)
from tests.provider import serve
from tests.support import read_lines, write_lines

pytestmark = pytest.mark.filterwarnings("ignore::judgekit.JudgekitWarning")

CASES = replies(30, 30)
# Seven mistakes each way: 46 of 60 are right, where chance gives 30.
WRONG, KAPPA = {f"c{i}" for i in range(23, 37)}, pytest.approx(16 / 30)
COPIED = {f"c{i}": "fail" if i < 30 else "pass" for i in range(23, 37)}
RATERS = ("first", "second")


def moody(case, _):
    """One judge, by its fingerprint, whose mistakes a test chooses anew for each run."""
    said = json.loads(Path("said.json").read_text())
    return said.get(case.output.split()[1], truth(case.output))


def ask(golden, said, **options):
    Path("said.json").write_text(json.dumps(said))
    judge = jk.Judge.from_function(moody)
    run = judge.run(golden.reload().rubric, golden.cases, cache=False, **options)
    return jk.calibrate(golden, run)["quality"]


def rename_cases(golden):
    for path in (golden.path / "cases.jsonl", *golden.path.glob("labels/*")):
        path.write_text(path.read_text().replace(': "c', ': "x'))


def rivals(amount):
    """Judges that each err on another case."""
    return [wrong_on(CASES, {f"c{i}"}, f"v{i}", prompt=f"v{i}") for i in range(amount)]


RETRIES = {
    "as it is": lambda golden: None,
    "one more case": lambda golden: add_cases(golden, replies(1, 0, prefix="n")),
    "new ids": rename_cases,
}


@pytest.mark.parametrize("route", RETRIES)
def test_asking_again_cannot_raise_the_grade(route):
    golden = labelled_set(CASES)
    assert ask(golden, COPIED).grade.name == "trends"
    RETRIES[route](golden)
    again = ask(golden, {})
    assert (again.agreement.kappa.value, again.looks) == (1, 2)
    assert (again.grade.name, codes(again)) == ("trends", ["worse_before"])


def test_a_sample_counts_as_a_try_but_not_in_the_history():
    golden = labelled_set(CASES)
    ask(golden, COPIED, sample=59)
    assert jk.history(golden).empty
    assert ask(golden, {}).grade.name == "trends"


def test_the_worst_run_stands():
    golden, useless = labelled_set(CASES), {f"c{i}": "pass" for i in range(60)}
    grades = [ask(golden, said).grade.name for said in ({}, COPIED, {}, useless, {})]
    assert grades == ["gate", "trends", "trends", "unusable", "unusable"]


def test_outside_scores_that_are_imported_again_are_a_rerun():
    golden, grades = labelled_set(CASES), []
    Path("prompt.txt").write_text("Is it right?")
    for changed in (COPIED, {}):
        rows = [row | {"said": changed.get(row["id"], truth(row["output"]))} for row in CASES]
        declared = {"judge": "theirs", "judge_prompt": "prompt.txt", "judge_model": "m"}
        jk.import_cases(pd.DataFrame(rows), golden.path, scores={"quality": "said"}, **declared)
        result = jk.certify(golden, jk.Judge.open("theirs", within=golden.path))["quality"]
        grades.append((round(result.agreement.kappa.value, 2), result.grade.name))
    assert grades == [(0.53, "trends"), (1, "trends")]


def test_a_renewal_starts_afresh():
    golden = labelled_set(CASES)
    ask(golden, COPIED)
    with days_later(93):
        again = ask(golden, {})
    assert (again.grade.name, again.looks) == ("gate", 1)


@pytest.mark.slow
def test_another_model_version_is_another_judge():
    golden = labelled_set(CASES)
    with serve('{"quote": "Reply", "score": "pass"}') as server:
        judge = write_judge(golden, server)
        assert calibrated(golden, judge)["quality"].grade.name == "unusable"
        server.reply, server.model = honest, "mock-2026-09-09"
        run = judge.run(golden.rubric, golden.cases, cache=False)
    again = jk.calibrate(golden, run)["quality"]
    assert (again.grade.name, again.looks) == ("gate", 2)


def test_unscored_cases_can_be_mended():
    golden = labelled_set(CASES)
    assert ask(golden, {f"c{i}": "Hmm." for i in range(0, 60, 6)}).grade.name == "trends"
    again = ask(golden, {})
    assert (again.grade.name, again.looks) == ("gate", 1)


def test_fresh_labels_can_outweigh_a_poor_run():
    golden = labelled_set(CASES)
    ask(golden, COPIED)
    add_cases(golden, replies(30, 30, prefix="n"))
    assert ask(golden, {}).grade.name == "gate"


def test_each_rival_is_a_look_and_fresh_labels_bring_the_number_down():
    golden = labelled_set(CASES)
    judges = rivals(4)
    assert [calibrated(golden, each)["quality"].looks for each in judges] == [1, 2, 3, 4]
    assert calibrated(golden, judges[0])["quality"].looks == 4
    assert list(jk.history(golden).judge) == ["v0", "v1", "v2", "v3"]
    add_cases(golden, replies(60, 60, prefix="n"))
    assert calibrated(golden, judges[0])["quality"].looks == 2


def test_an_edit_that_changes_no_verdict_is_no_new_look():
    golden = labelled_set(CASES)
    calibrated(golden, scripted({}))
    assert calibrated(golden, scripted({}, prompt="Be strict."))["quality"].looks == 1


def test_rivals_that_are_compared_all_count_for_each():
    golden = labelled_set(CASES)
    comparison = jk.compare(golden, rivals(3))
    assert [each.result.looks for each in comparison.criteria["quality"]] == [3, 3, 3]


@pytest.mark.slow
def test_looks_deny_a_grade_that_one_try_earns():
    golden, wrong = labelled_set(CASES), {f"c{i}" for i in range(26, 34)}
    narrow = wrong_on(CASES, wrong)
    assert calibrated(golden, narrow, record=False)["quality"].grade.name == "gate"
    for judge in rivals(4):
        calibrated(golden, judge)
    result = calibrated(golden, narrow)["quality"]
    assert (result.grade.outlook, codes(result)) == ("not_yet", ["unsure_kappa"])


def test_tries_on_a_models_labels_do_not_count_against_peoples():
    golden = labelled_set(CASES, raters=[])
    for case in golden.cases:
        level = COPIED.get(case.id, truth(case.output))
        golden.add_label(case.id, "quality", level, rater="model", source="model")
    calibrated(golden, rivals(1)[0])
    for rater in RATERS:
        write_lines(
            golden.labels_file(rater),
            ({"case": c["id"], "criterion": "quality", "level": truth(c["output"])} for c in CASES),
        )
    result = calibrated(golden, scripted({}))["quality"]
    assert (result.looks, result.changed_after_verdict, result.grade.name) == (1, 0, "gate")


def test_the_record_holds_no_text_and_grows_only_with_news():
    def files():
        return {path.name: path.read_text() for path in golden.path.glob("ledger/*/*")}

    golden, judge = labelled_set(CASES), scripted({})
    jk.certify(golden, judge)
    before = files()
    jk.certify(golden, judge, cache=False)
    calibrated(golden, judge)
    assert (len(before), files()) == (1, before)
    assert "Reply" not in str(before)


@pytest.mark.parametrize("edited", [False, True])
def test_deleting_the_mistakes_earns_nothing(edited):
    cases, missed = replies(60, 40), {f"c{i}" for i in range(60, 80)}
    golden = labelled_set(cases)
    calibrated(golden, wrong_on(cases, missed))
    delete_cases(golden, missed)
    judge = wrong_on(cases, missed, **{"prompt": "Be strict."} if edited else {})
    for _ in range(2):
        result = jk.certify(golden, judge)["quality"]
        assert (result.grade.name, result.agreement.false_pass.value) == ("trends", 0.5)
        assert result.agreement.missing == {"deleted": 20}


def test_editing_the_mistakes_earns_nothing():
    golden, judge = labelled_set(CASES), wrong_on(CASES, WRONG)
    calibrated(golden, judge)
    edited = [c | {"output": c["output"] + "!" * (c["id"] in WRONG)} for c in CASES]
    write_lines(golden.path / "cases.jsonl", edited)
    assert calibrated(golden.reload(), judge)["quality"].agreement.kappa.value == KAPPA


def test_tidying_a_set_costs_nothing_and_a_renewed_set_forgets():
    golden, judge = labelled_set(CASES), wrong_on(CASES, WRONG)
    calibrated(golden, judge)
    delete_cases(golden, {"c0", "c59"})
    assert calibrated(golden, judge)["quality"].agreement.missing == {}
    delete_cases(golden, {f"c{i}" for i in range(10, 60)})
    add_cases(golden, replies(30, 30, prefix="n"))
    assert calibrated(golden, judge)["quality"].grade.name == "gate"


def by_import(golden, raters=RATERS):
    table = pd.DataFrame({"id": list(COPIED), "level": list(COPIED.values())})
    for rater in raters:
        jk.import_cases(table, golden.path, labels={"quality": "level"}, rater=rater)


def by_labeller(golden):
    for rater in golden.raters():
        for case, level in COPIED.items():
            golden.add_label(case, "quality", level, rater=rater)


def by_decision(golden):
    for case, level in COPIED.items():
        golden.decide(case, "quality", level, reason="On reflection.")


def by_hand(golden):
    for path in golden.path.glob("labels/*"):
        rows = read_lines(path)
        write_lines(path, [row | {"level": COPIED.get(row["case"], row["level"])} for row in rows])


def by_sheet(golden):
    book = openpyxl.load_workbook(jk.write_sheet(golden, "sheet.xlsx", rater="anyone"))
    rows = list(book["Labels"].iter_rows())
    header = [cell.value for cell in next(r for r in rows if "id" in [c.value for c in r])]
    level = next(i for i, name in enumerate(header) if "quality" in str(name))
    for row in rows:
        if (case := row[header.index("id")].value) in COPIED:
            row[level].value = COPIED[case]
    book.save("sheet.xlsx")
    for rater in RATERS:
        jk.read_sheet(golden, "sheet.xlsx", rater=rater)


def by_new_names(golden):
    by_hand(golden)
    for path in list(golden.path.glob("labels/*")):
        path.rename(path.with_stem(f"new-{path.stem}"))


def by_new_ids(golden):
    by_hand(golden)
    rename_cases(golden)


def by_deleting(golden):
    for path in golden.path.glob("labels/*"):
        write_lines(path, [row for row in read_lines(path) if row["case"] not in COPIED])


ROUTES = [by_deleting, by_import, by_labeller, by_decision, by_hand, by_sheet]


@pytest.mark.parametrize("route", [*ROUTES, by_new_names, by_new_ids])
def test_copying_the_verdicts_into_the_labels_moves_no_figure(route):
    golden, judge = labelled_set(CASES), wrong_on(CASES, WRONG)
    jk.certify(golden, judge)
    route(golden)
    for _ in range(2):
        result = jk.certify(golden.reload(), judge)["quality"]
        assert (result.agreement.kappa.value, result.grade.name) == (KAPPA, "trends")
        assert result.changed_after_verdict == 14
    assert jk.Certificate.find(golden, judge.name).criteria["quality"].confusion == [
        [23, 7],
        [7, 23],
    ]
    assert jk.check_certificate(golden, judge).codes() == ["low_grade"]


def test_copied_verdicts_neither_make_a_judge_usable_nor_its_rate_exact():
    wrong = {f"c{i}" for i in range(19, 41)}
    golden, judge = labelled_set(CASES), wrong_on(CASES, wrong)
    run = jk.certify(golden, judge).run
    before = jk.pass_rate(golden, run, "quality").corrected
    for rater in RATERS:
        for case in wrong:
            level = run.by_criterion["quality"][case].score
            golden.add_label(case, "quality", level, rater=rater)
    assert jk.certify(golden, judge)["quality"].grade.name == "unusable"
    assert jk.pass_rate(golden, run, "quality").corrected == before


def test_a_change_after_a_run_that_was_never_calibrated_counts():
    golden = labelled_set(CASES)
    run = wrong_on(CASES, WRONG).run(golden.rubric, golden.cases)
    by_import(golden)
    assert jk.calibrate(golden, run)["quality"].changed_after_verdict == 14


def test_a_new_rater_can_confirm_the_changes_but_only_at_the_first_try():
    golden, judge = labelled_set(CASES), wrong_on(CASES, WRONG)
    calibrated(golden, judge)
    by_decision(golden)
    golden.add_label("c23", "quality", "pass", rater="third")
    by_import(golden, ["third"])
    result = calibrated(golden, judge)["quality"]
    assert (result.changed_after_verdict, result.grade.name) == (1, "gate")


def test_a_correction_counts_at_once_only_if_it_is_against_the_judge():
    golden, judge = labelled_set(CASES), wrong_on(CASES, {"c0"})
    calibrated(golden, judge)
    for case in ("c0", "c1"):
        golden.decide(case, "quality", "fail", reason="It is wrong.", after_verdict=True)
    result = jk.certify(golden, judge)["quality"]
    assert [each.case.id for each in result.disagreements] == ["c1", "c0"]
    assert (result.changed_after_verdict, jk.check_certificate(golden, judge).valid) == (2, True)


def test_what_is_no_change_is_not_counted():
    golden, judge = labelled_set(CASES, raters=["first"]), wrong_on(CASES, {"c0", "c1", "c2"})
    golden.add_label("c5", "quality", "fail", rater="first")  # A slip, mended before any verdict.
    golden.add_label("c5", "quality", "pass", rater="first")
    golden.add_label("c6", "quality", "fail", rater="second")  # Unsettled when the judge ran.
    add_cases(golden, replies(1, 0, prefix="n"), [])
    golden.add_label("n0", "quality", "fail", rater="model", source="model")
    calibrated(golden, judge)

    golden.diagnose("c0", "quality", "judge_wrong")
    golden.add_label("c0", "quality", "pass", rater="second")
    for level in ("fail", "pass"):
        golden.decide("c1", "quality", level, reason="On reflection.", after_verdict=True)
        golden.add_label("c2", "quality", level, rater="first")
    golden.decide("c6", "quality", "fail", reason="We talked it over.")
    golden.add_label("n0", "quality", "pass", rater="first")
    assert not any(each.after_verdict for each in golden.consensus()["quality"].values())
    assert calibrated(golden, judge)["quality"].changed_after_verdict == 0


@pytest.mark.parametrize("wording", ["The reply  is right. ", "The reply is right!"])
def test_a_rewording_that_keeps_the_labels_does_not_hide_a_changed_one(wording):
    golden = labelled_set([], raters=[])
    add_cases(golden, cases := replies(3, 2), ["ana"])
    calibrated(golden, judge := wrong_on(cases, {"c4"}))
    edit(golden.path / "golden.toml", "The reply is right.", wording)
    golden.reload().keep_labels()
    edit(golden.labels_file("ana"), '"fail"', '"pass"')
    assert calibrated(golden, judge)["quality"].changed_after_verdict == 1


def test_two_clones_tries_merge_and_add_up():
    golden = labelled_set(CASES)
    clone = jk.GoldenSet.open(shutil.copytree(golden.path, "clone/replies"))
    ours, theirs, later = rivals(3)
    calibrated(golden, ours), calibrated(clone, theirs)
    shutil.copytree(clone.path / "ledger", golden.path / "ledger", dirs_exist_ok=True)
    assert calibrated(golden, later)["quality"].looks == 3
    assert list(jk.history(golden).judge) == ["v0", "v1", "v2"]
