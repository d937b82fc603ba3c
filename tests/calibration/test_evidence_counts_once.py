"""Neither asking again nor changing labels earns a grade, and there is always an honest way on."""

import json
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import time_machine

import judgekit as jk
from tests.judges import (
    as_cases,
    calibrated,
    edit,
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
from tests.support import read_lines, write_lines

pytestmark = pytest.mark.filterwarnings("ignore::judgekit.JudgekitWarning")

CASES = replies(30, 30)
# Seven mistakes each way: kappa 0.53.
WRONG = {f"c{i}" for i in range(23, 37)}
COPIED = {f"c{i}": "fail" if i < 30 else "pass" for i in range(23, 37)}
RATERS = ("first", "second")


class Moody:
    """One judge, by its fingerprint, whose mistakes the test chooses anew for each run."""

    def __init__(self, server, golden):
        self.golden, self.server, self.wrong, self.unreadable = golden, server, set(WRONG), set()
        self.judge, server.reply = write_judge(golden, server), self.reply

    def reply(self, body):
        case, reply = judged_output(body).split()[1], json.loads(honest(body))
        if case in self.wrong:
            reply["score"] = "fail" if reply["score"] == "pass" else "pass"
        return "Hmm." if case in self.unreadable else json.dumps(reply)

    def grade(self, judge=None, **options):
        return jk.certify(self.golden.reload(), judge or self.judge, **options)["quality"].grade


@pytest.fixture
def moody():
    with serve(honest) as server:
        yield Moody(server, labelled_set(CASES))


@contextmanager
def days_later(days):
    with time_machine.travel(datetime.now(UTC) + timedelta(days)):
        yield


def add_cases(golden, rows, raters=RATERS):
    write_lines(golden.path / "cases.jsonl", read_lines(golden.path / "cases.jsonl") + rows)
    golden.reload()
    for row in rows:
        for rater in raters:
            golden.add_label(row["id"], "quality", truth(row["output"]), rater=rater)


def as_released(golden):
    """Leave only what the first release stored."""
    shutil.rmtree(golden.path / "ledger")
    for path in (golden.path / "history.jsonl", *golden.path.glob("certificates/*.json")):
        path.write_text(path.read_text().replace('"in_ledger"', '"unknown"'))


def rename_cases(golden):
    for path in (golden.path / "cases.jsonl", *golden.path.glob("labels/*")):
        path.write_text(path.read_text().replace(': "c', ': "x'))


def copy_of(judge):
    return jk.Judge.open(shutil.copy(judge.path, judge.path.with_stem("copy")))


RETRIES = {
    "no cache": lambda m: None,
    "a copy": lambda m: setattr(m, "judge", copy_of(m.judge)),
    "one more case": lambda m: add_cases(m.golden, replies(1, 0, prefix="n")),
    "new ids": lambda m: rename_cases(m.golden),
    "no certificate": lambda m: shutil.rmtree(m.golden.path / "certificates"),
    "a released set": lambda m: as_released(m.golden),
    "a released set and one more case": lambda m: (
        as_released(m.golden),
        add_cases(m.golden, replies(1, 0, prefix="n")),
    ),
    "a released history": lambda m: (
        as_released(m.golden),
        shutil.rmtree(m.golden.path / "certificates"),
    ),
}


@pytest.mark.parametrize("route", RETRIES)
def test_asking_again_cannot_raise_the_grade(moody, route):
    assert moody.grade().name == "trends"
    RETRIES[route](moody)
    moody.wrong = set()
    for cache in (False, True):
        grade = moody.grade(cache=cache)
        assert (grade.name, "asking again" in grade.reasons[0].problem) == ("trends", True)
    assert not jk.check_certificate(moody.golden, moody.judge).valid


@pytest.mark.parametrize("look", ["compare", "sample"])
def test_a_look_without_a_certificate_counts_too(moody, look):
    if look == "compare":
        jk.compare(moody.golden, [moody.judge, scripted({})])
    else:
        moody.grade(sample=59)
    moody.wrong = set()
    Path(".judgekit/cache.sqlite").unlink()
    assert moody.grade().name == "trends"


def test_the_worst_run_stands(moody):
    grades = []
    for wrong in (set(), WRONG, set(), {f"c{i}" for i in range(15, 45)}, set()):
        moody.wrong = wrong
        grades.append(moody.grade(cache=False).name)
    assert grades == ["gate", "trends", "trends", "unusable", "unusable"]


def test_a_function_judge_is_not_retried_either():
    golden, answers = labelled_set(CASES), iter(["pass"] * 60 + ["pass"] * 30 + ["fail"] * 30)
    judge = jk.Judge.from_function(lambda *_: next(answers), name="noisy")
    first, second = (jk.certify(golden, judge)["quality"] for _ in range(2))
    assert second.card.fingerprint == first.card.fingerprint
    assert second.agreement.kappa.value > first.agreement.kappa.value
    assert second.grade.name == "unusable"


def test_nor_are_outside_scores_that_are_imported_again():
    golden, grades = labelled_set(CASES), []
    Path("prompt.txt").write_text("Is it right?")
    for changed in (COPIED, {}):
        rows = [row | {"said": changed.get(row["id"], truth(row["output"]))} for row in CASES]
        declared = {"judge": "theirs", "judge_prompt": "prompt.txt", "judge_model": "m"}
        jk.import_cases(pd.DataFrame(rows), golden.path, scores={"quality": "said"}, **declared)
        result = jk.certify(golden, jk.Judge.open("theirs", within=golden.path))["quality"]
        grades.append((round(result.agreement.kappa.value, 2), result.grade.name))
    assert grades == [(0.53, "trends"), (1, "trends")]


def test_a_renewal_starts_afresh(moody):
    moody.grade()
    moody.wrong = set()
    with days_later(93):
        assert moody.grade().name == "gate"
        assert jk.check_certificate(moody.golden, moody.judge).valid


def test_another_model_version_starts_afresh(moody):
    moody.grade()
    moody.wrong, moody.server.model = set(), "mock-2026-09-09"
    assert moody.grade(cache=False).name == "gate"


def test_unscored_cases_can_be_mended(moody):
    moody.wrong, moody.unreadable = set(), {f"c{i}" for i in range(0, 60, 6)}
    assert moody.grade().name == "trends"
    moody.unreadable = set()
    assert moody.grade().name == "gate"


def test_fresh_labels_can_outweigh_a_poor_run(moody):
    moody.grade()
    moody.wrong = set()
    assert "fresh cases" in moody.grade(cache=False).next_step
    add_cases(moody.golden, replies(20, 20, prefix="n"))
    assert moody.grade().name == "gate"


@pytest.mark.slow
def test_the_ledger_holds_no_text_grows_only_with_news_and_merges(moody):
    def files(folder):
        return {str(f.relative_to(folder)): f.read_text() for f in folder.glob("ledger/*/*")}

    moody.grade(probes=True)
    before = files(moody.golden.path)
    moody.grade(probes=True, cache=False)
    assert files(moody.golden.path) == before
    assert "Reply" not in str(before)

    clone = jk.GoldenSet.open(shutil.copytree(moody.golden.path, "clone/replies"))
    for golden, prefix in ((moody.golden, "m"), (clone, "n")):
        add_cases(golden, replies(1, 0, prefix=prefix))
        jk.certify(golden, moody.judge)
    ours, theirs = files(moody.golden.path), files(clone.path)
    assert ours.items() & theirs.items() == before.items()
    assert ours.keys() & theirs.keys() == before.keys()
    assert [text for name, text in ours.items() if name not in before and '"c1"' in text] == []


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
    add_cases(golden, replies(2, 2, prefix="n"))


ROUTES = [by_deleting, by_import, by_labeller, by_decision, by_hand, by_sheet, by_new_names]


@pytest.mark.parametrize(
    ("route", "released"),
    [*((route, released) for route in ROUTES for released in (False, True)), (by_new_ids, False)],
)
def test_copying_the_verdicts_into_the_labels_earns_nothing(route, released):
    golden, judge = labelled_set(CASES), wrong_on(CASES, WRONG)
    assert jk.certify(golden, judge)["quality"].grade.name == "trends"
    if released:
        as_released(golden)
    route(golden)
    for _ in range(2):
        calibration = jk.certify(golden.reload(), judge)
        result = calibration["quality"]
        assert (result.agreement.kappa.value, result.grade.name) == (1, "trends")
        assert result.changed_after_verdict == 14
    assert "14 labels changed" in str(jk.check_certificate(golden, judge))


def test_a_released_history_shows_changes_that_its_certificate_has_lost():
    golden, judge = labelled_set(CASES), wrong_on(CASES, WRONG)
    calibrated(golden, judge)
    by_import(golden)
    jk.certify(golden, judge)
    as_released(golden)
    assert jk.certify(golden, judge)["quality"].changed_after_verdict == 14


def test_a_released_kappa_on_a_models_labels_is_no_earlier_try():
    golden, judge = labelled_set(CASES, raters=[]), scripted({})
    for case in golden.cases:
        level = COPIED.get(case.id, truth(case.output))
        golden.add_label(case.id, "quality", level, rater="model", source="model")
    assert jk.certify(golden, judge)["quality"].agreement.kappa.value < 0.6
    as_released(golden)
    for case in golden.cases:
        for rater in RATERS:
            golden.add_label(case.id, "quality", truth(case.output), rater=rater)
    assert jk.certify(golden, judge).answer[0].startswith("Yes")


def test_a_change_after_a_run_that_was_never_calibrated_counts():
    golden = labelled_set(CASES)
    run = wrong_on(CASES, WRONG).run(golden.rubric, golden.cases)
    by_import(golden)
    assert jk.calibrate(golden, run)["quality"].changed_after_verdict == 14


def test_a_new_rater_can_confirm_the_changes_but_only_at_the_first_try():
    golden, judge = labelled_set(CASES), wrong_on(CASES, WRONG)
    jk.certify(golden, judge)
    by_decision(golden)
    assert "label them blind" in jk.certify(golden, judge)["quality"].grade.next_step
    golden.add_label("c23", "quality", "pass", rater="third")
    by_import(golden, ["third"])
    result = jk.certify(golden, judge)["quality"]
    assert (result.changed_after_verdict, result.grade.name) == (1, "gate")


def test_a_lone_rater_is_told_to_label_fresh_cases():
    golden = labelled_set(CASES, raters=["first"], extra="bars.min_raters = 1")
    judge = wrong_on(CASES, WRONG)
    jk.certify(golden, judge)
    by_labeller(golden)
    assert jk.certify(golden, judge)["quality"].grade.next_step.startswith("Add and label fresh")
    add_cases(golden, replies(20, 20, prefix="n"), ["first"])
    assert jk.certify(golden, judge).answer[0].startswith("Yes")


def test_a_correction_that_the_grade_does_not_need_is_only_mentioned():
    golden, judge = labelled_set(CASES), wrong_on(CASES, {"c0"})
    jk.certify(golden, judge)
    golden.decide("c0", "quality", "fail", reason="It is wrong.", after_verdict=True)
    first_screen = jk.CalibrationReport(jk.certify(golden, judge)).summary()._repr_html_()
    validity = jk.check_certificate(golden, judge)
    assert validity.valid
    assert "1 label changed" in validity.warnings[0]
    assert "1 label changed" in first_screen


def test_what_is_no_change_is_not_counted():
    golden, judge = labelled_set(CASES, raters=["first"]), wrong_on(CASES, {"c0", "c1", "c2"})
    golden.add_label("c5", "quality", "fail", rater="first")  # A slip, mended before any verdict.
    golden.add_label("c5", "quality", "pass", rater="first")
    golden.add_label("c6", "quality", "fail", rater="second")  # Unsettled when the judge ran.
    add_cases(golden, replies(1, 0, prefix="n"), [])
    golden.add_label("n0", "quality", "fail", rater="model", source="model")
    jk.certify(golden, judge)

    golden.diagnose("c0", "quality", "judge_wrong")
    golden.add_label("c0", "quality", "pass", rater="second")
    for level in ("fail", "pass"):
        golden.decide("c1", "quality", level, reason="On reflection.", after_verdict=True)
        golden.add_label("c2", "quality", level, rater="first")
    golden.decide("c6", "quality", "fail", reason="We talked it over.")
    golden.add_label("n0", "quality", "pass", rater="first")
    assert not any(each.after_verdict for each in golden.consensus()["quality"].values())
    assert jk.certify(golden, judge)["quality"].changed_after_verdict == 0


def test_labels_imported_under_a_placeholder_belong_to_its_first_wording():
    table = pd.DataFrame([row | {"level": truth(row["output"])} for row in replies(2, 2)])
    golden = jk.import_cases(table, "golden/new", labels={"quality": "level"}, rater="a").golden
    settings = golden.path / "golden.toml"
    assert len(golden.labels("a")) == 4
    settings.write_text(settings.read_text().replace("TODO", "Written"))
    assert len(golden.reload().labels("a")) == 4
    edit(settings, 'definition = "Written', 'definition = "The reply is written in French.')
    assert (len(golden.reload().labels("a")), len(golden.stale_labels("a"))) == (0, 4)
    with pytest.raises(jk.InputError, match=r"stale.*keep_labels"):
        jk.certify(golden, scripted({}))
    golden.keep_labels()
    assert len(golden.labels("a")) == 4


def suspend(golden, judge):
    check = jk.spot_check(golden, judge, as_cases(replies(60, 0, prefix="w")), size=40)
    for case in check.sample.cases:
        check.sample.add_label(case.id, "quality", "fail", rater="first")
    assert check.reveal().alarms.raised


@pytest.mark.parametrize("when", ["certified before", "made after", "renamed"])
def test_a_suspension_follows_the_fingerprint(certified, when):
    golden, copy = certified.golden, copy_of(certified.judge)
    if when == "certified before":
        jk.certify(golden, copy)
    suspend(golden, certified.judge)
    if when == "renamed":
        certified.certificate.unlink()
        jk.certify(golden, copy)
    assert "suspended" in str(jk.check_certificate(golden, copy))
    assert calibrated(golden, copy).answer[0].startswith("No.")
    assert jk.compare(golden, [copy, copy]).cheapest("quality") is None

    certified.server.requests.clear()
    result = jk.certify(golden, copy)["quality"]
    assert (len(certified.server.requests), result.agreement.n) == (100, 100)
    assert result.grade.name != "gate"
    assert "suspended" not in str(jk.check_certificate(golden, copy))
    assert not jk.check_certificate(golden, certified.judge).valid


def likes_padding(body):
    reply = json.loads(honest(body))
    return json.dumps(reply | {"score": "pass"} if "rounds it" in judged_output(body) else reply)


@pytest.mark.slow
@pytest.mark.parametrize("released", [False, True])
def test_a_proven_bias_follows_the_fingerprint(certified, released):
    golden, judge, copy = certified.golden, certified.judge, copy_of(certified.judge)
    certified.server.reply = likes_padding
    if released:
        jk.certify(golden, judge, probes=True)
        as_released(golden)
    else:
        jk.probe(golden, judge)
    assert "length bias" in str(jk.check_certificate(golden, judge))
    assert calibrated(golden, copy)["quality"].grade.name == "trends"
    assert "None of them meets" in str(jk.compare(golden, [judge, copy]))

    certified.server.reply = honest
    assert jk.certify(golden, copy, cache=False)["quality"].grade.name == "trends", "a retry"
    certified.server.model = "mock-2026-09-09"
    assert calibrated(golden, copy)["quality"].grade.name == "trends", "not probed again yet"
    assert jk.certify(golden, copy, cache=False).answer[0].startswith("Yes")


def test_saving_without_the_probes_keeps_those_that_prove_a_bias(certified):
    certified.server.reply = likes_padding
    probed = jk.certify(certified.golden, certified.judge, probes=True)
    probed.save()
    folder = jk.calibrate(certified.golden, probed.run).save()
    assert jk.Calibration.load(certified.golden, folder).to_dict() == probed.to_dict()
