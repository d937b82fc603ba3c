"""From outputs with no rubric to a worded criterion."""

import random
import shutil
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy.stats import binomtest

import judgekit as jk
from judgekit.views.widgets.reviewer import Reviewer
from tests.browser import link, open_link
from tests.support import write_lines
from tests.views.conversations import REFUND, says
from tests.views.pages import pane, texts_of

OUTPUTS = pd.DataFrame(
    {"id": [f"q{n}" for n in range(300)], "output": [f"Reply {n}" for n in range(300)]}
)
WORDING = {
    "name": "grounded",
    "definition": "It is backed.",
    "passes": "All is.",
    "fails": "Some is not.",
}


def reviewed(notes=(), *, rater="first", path="golden/new", size=60):
    """A review whose first outputs have these notes, or are fine where there is none."""
    review = jk.review(OUTPUTS, path, rater=rater, size=size)
    for case, note in zip(review.cases, notes, strict=False):
        review.mark(case.id, fine=not note, note=note or "")
    return review


def grouped(kinds, **options):
    """The same, with each note as its own kind."""
    review = reviewed(kinds, **options)
    for kind in dict.fromkeys(filter(None, kinds)):
        review.group([c.id for c, k in zip(review.cases, kinds, strict=False) if k == kind], kind)
    return review


def failures(review):
    golden = jk.GoldenSet.open(review.golden.path)
    return [golden.case(case.id).failure for case in review.cases[: review.outlook().read]]


def test_notes_are_no_labels_and_nothing_counts_until_a_criterion_is_worded(act):
    review = grouped(["invented", None])
    widget = Reviewer(review)
    act(widget, "show", step="word", kind="invented")
    for draft in ({"name": "grounded"}, WORDING | {"definition": "TODO"}, WORDING | {"fails": " "}):
        act(widget, "save", edits=draft, fails=True)
    golden = jk.GoldenSet.open("golden/new")
    assert (golden.rubric.criteria, golden.raters()) == ({}, [])
    with pytest.raises(jk.InputError, match="no criterion"):
        jk.label(golden, rater="first")

    assert act(widget, "save", edits=WORDING)["counts"][0]["criterion"] == "grounded"
    criterion = golden.reload().rubric["grounded"]
    assert (criterion.levels, criterion.passing) == (
        {"fail": "Some is not.", "pass": "All is."},
        ("pass",),
    )
    assert jk.label(golden, rater="first").screen()["left"] == 60


def test_the_sample_is_random_and_a_rerun_resumes_it(act):
    first = reviewed([None, "Rude."])
    ids = [case.id for case in first.cases]
    assert max(int(id_[1:]) for id_ in ids[:20]) > 200
    act(Reviewer(first), "step", by=0, edits={"mark": "not_fine"})

    again = reviewed(size=80)
    assert set(ids) < {case.id for case in again.cases} and len(again.golden.cases) == 80
    assert list(again.notes().fine) == [True, False, False]
    screen = Reviewer(reviewed(size=80)).screen()
    assert screen["left"] == 78
    assert Reviewer(reviewed(rater="second", size=80)).screen()["left"] == 80


def test_an_edited_output_is_read_again_and_keeps_its_note():
    review = reviewed(["Rude."], size=1)
    write_lines(review.golden.path / "cases.jsonl", [{"id": review.cases[0].id, "output": "New"}])
    assert review.outlook().read == 0
    assert Reviewer(review).screen()["form"] == {"mark": "", "note": "Rude."}


@pytest.mark.parametrize(
    "groups",
    [
        [["Made up a date", "makes up the price", "MADE UP a name"], ["Rude tone", "rather rude"]],
        [["编造了日期", "编造价格", "编造了人名"], ["语气粗鲁", "语气太粗鲁了"]],
        [["выдумал дату", "выдумывает цену", "Выдуманное имя"], ["грубый тон", "тон грубоват"]],
        [["แต่งข้อมูลวันที่", "แต่งข้อมูลราคา", "แต่งข้อมูลเอง"], ["น้ำเสียงหยาบคาย", "หยาบคายมาก"]],
        [["तारीख मनगढ़ंत है", "मनगढ़ंत कीमत", "नाम मनगढ़ंत"], ["लहजा असभ्य", "बहुत असभ्य"]],
        [["Only one"]],
    ],
    ids=range(6),
)
def test_similar_notes_are_offered_together_in_any_script(groups):
    review = reviewed(sorted((note for each in groups for note in each), key=len))
    notes = review.faults()[None]
    assert [{notes[id_] for id_ in each} for each in review.similar()] == list(map(set, groups))


def test_kinds_are_renamed_merged_and_split_and_the_cases_follow():
    review = grouped(["date", "price", None, "rude", "date"])
    review.add_criterion("date", **WORDING)
    review.rename("date", "Invented")
    review.rename("price", "invented")
    assert failures(review) == ["Invented", "Invented", None, "rude", "Invented"]
    review.group(review.cases[1].id, "price")
    review.mark(review.cases[3].id, fine=True)
    assert failures(review) == ["Invented", "price", None, None, "Invented"]
    assert list(review.kinds().criterion) == ["grounded", ""]
    with pytest.raises(jk.InputError, match="not marked"):
        review.group(review.cases[2].id, "price")


def test_the_widget_replaces_no_criterion_but_its_kinds_own(act):
    review = grouped(["invented", "rude"])
    review.add_criterion("invented", **WORDING)
    widget = Reviewer(review)
    act(widget, "show", step="word", kind="rude")
    act(widget, "save", edits=WORDING | {"definition": "It is kind."}, fails=True)
    assert review.golden.reload().rubric["grounded"].definition == WORDING["definition"]


def test_shares_have_wilsons_interval_and_code_gets_lints_advice():
    review = grouped([None] * 4 + ["invalid JSON"] * 2 + ["rude"] * 6 + [None] * 28)
    kinds = review.kinds().set_index("kind")
    for kind, cases, first_seen in (("rude", 6, 7), ("invalid JSON", 2, 5)):
        expected = (
            cases,
            cases / 40,
            *binomtest(cases, 40).proportion_ci(method="wilson"),
            first_seen,
        )
        assert tuple(kinds.loc[kind, :"first_seen"]) == pytest.approx(expected)
    assert list(kinds.advice != "") == [False, True]
    assert not kinds.isna().any(axis=None) and not review.notes().isna().any(axis=None)
    shares, finds = review.plot().figure.axes
    assert [dot.get_xdata()[0] for dot in shares.lines[1::2]] == [0.15, 0.05]
    assert list(finds.lines[0].get_xdata()) == [0, 5, 7, 40]


def test_everything_shows_before_anything_is_read(act):
    review = reviewed()
    assert review.notes().empty and review.kinds().empty and review.plot()
    for step in ("group", "count"):
        assert act(Reviewer(review), "show", step=step)["kinds"] == []


@pytest.mark.parametrize(
    ("kinds", "is_enough"),
    [
        (["a", "a", "b", "b", *[None] * 46], True),
        (["a", "a", *[None] * 46, "b", "b"], False),
        ([*"abcdef", *[None] * 44], False),
        ([None] * 20, False),
    ],
)
def test_reading_may_stop_only_when_little_can_be_left_to_find(kinds, is_enough):
    review = grouped(kinds)
    assert review.outlook().is_enough == is_enough
    review.mark(review.cases[-1].id, fine=False, note="Not grouped yet.")
    assert not review.outlook().is_enough


@pytest.mark.slow
def test_whoever_stops_when_told_has_seldom_missed_a_tenth_of_the_outputs():
    shares = {f"kind {n}": 0.15 / n for n in range(1, 13)}
    missed = []
    for seed in range(20):
        chance, review = random.Random(seed), reviewed(path=f"golden/{seed}", size=200)
        kinds = chance.choices([*shares, None], [*shares.values(), 1 - sum(shares.values())], k=200)
        for read, (case, kind) in enumerate(zip(review.cases, kinds, strict=True), 1):
            review.mark(case.id, fine=not kind, note=kind or "")
            if kind:
                review.group(case.id, kind)
            if read % 5 == 0 and review.outlook().is_enough:
                missed.append(sum(shares[each] for each in shares.keys() - kinds[:read]))
                break
    assert len(missed) >= 18 and sum(each > 0.1 for each in missed) <= 3


def test_two_clones_notes_and_kinds_merge_by_git(workspace):
    def git(*arguments):
        identity = ["-c", "user.name=first", "-c", "user.email=first@example.com"]
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)

    def commit():
        git("add", "golden")
        git("commit", "-m", "Review")

    git("init", "-b", "one")
    grouped(["rude"])
    commit()
    git("branch", "other")
    grouped(["rude", "late"])
    commit()
    git("switch", "other")
    review = reviewed()
    review.mark(review.cases[2].id, fine=False, note="Curt.")
    review.group(review.cases[2].id, "rude")
    review.rename("rude", "impolite")
    commit()
    git("merge", "one")
    assert failures(review) == ["impolite", "late", "impolite"]


def test_a_conversation_is_read_turn_by_turn_and_can_be_judged_whole(act):
    rows = [{"messages": [*REFUND, says("assistant", f"Bye {n}")]} for n in range(3)]
    review = jk.review(
        write_lines("runs.jsonl", rows), "golden/runs", columns={"messages": "messages"}
    )
    widget = Reviewer(review)
    assert texts_of(pane(widget.screen()), ".jk-call .jk-tool") == ["refund"]
    act(widget, "save", edits={"note": "No receipt."})
    act(widget, "show", step="group")
    act(widget, "save", edits={"kind": "breaks policy"})
    assert act(widget, "show", step="word", kind="breaks policy")["hasTurns"]
    act(widget, "save", edits=WORDING | {"judges": "conversation"})
    assert review.golden.rubric["grounded"].judges == "conversation"


def test_pairs_are_refused_before_a_set_is_made(workspace):
    with pytest.raises(jk.InputError, match="pairs"):
        jk.review(OUTPUTS.assign(output_b="Other"), "golden/new")
    assert not (workspace / "golden/new").exists()


@pytest.mark.slow
def test_by_keyboard_in_jupyterlab(lab):
    file, path = write_lines("outputs.jsonl", OUTPUTS.to_dict("records")).resolve(), "golden/new"
    path = str(file.parent / path)
    notebook = lab.run(f"jk.review({str(file)!r}, {path!r}, rater='first', size=6)")
    notes = ["made up 2 dates", None, "rude", "made up a price", "made up a name", "too long"]
    for number, note in enumerate(notes, 1):
        notebook.shows(f"Output {number} of 6")
        notebook.type(f"1{note}\n" if note else "2")
    notebook.shows("All read")
    ticked = notebook.widget.locator("[aria-checked=true]")

    def expect_kinds(*kinds):
        expect(notebook.widget.locator(".jk-kind")).to_have_text(
            [f"Not grouped yet{kinds[0]}", *kinds[1:]]
        )

    notebook.press("Enter")
    expect(ticked).to_have_count(3)
    notebook.press("ArrowDown", "Space")
    notebook.type("ninvented\n")
    expect_kinds(3, "invented2")
    notebook.type("nrude\n")
    expect_kinds(2, "invented2", "rude1")
    notebook.type("nprice\n2")
    expect_kinds(0, "invented2", "rude2", "price1")
    notebook.press("ArrowLeft", "a", "1")
    expect_kinds(0, "invented3", "rude2")
    notebook.press("ArrowLeft", "ArrowDown", "Space")
    notebook.type("ntoo long\n")
    expect_kinds(0, "invented3", "rude1", "too long1")
    notebook.type("animpolite\n")
    expect_kinds(0, "invented3", "too long1", "impolite1")

    notebook.press("k")
    notebook.shows("50% (19% to 81%)")
    notebook.press("1")
    expect(notebook.widget.locator(".jk-evidence")).to_contain_text("made up a price")
    notebook.type("".join(f"{words}\n" for words in WORDING.values()))
    notebook.shows("ready for a judge")
    review = jk.review(file, path, rater="first", size=6)
    assert failures(review) == ["invented", None, "impolite", "invented", "invented", "too long"]
    assert review.golden.rubric["grounded"].levels["fail"] == WORDING["fails"]
    expect(notebook.page.locator(".jp-Cell")).to_have_count(1)


@pytest.mark.slow
def test_real_replies_with_no_rubric_end_calibrated_through_links(browser, shared):
    """The keys replay BEGIN's published ratings. The second rater errs once, to be settled."""
    file = shutil.copy(shared / "data/begin/begin_dev_wow.tsv", "replies.tsv")
    rows = pd.read_csv(file, sep="\t", quoting=3)
    is_backed = dict(
        zip(rows.response.str.strip(), rows.begin_label == "Fully attributable", strict=True)
    )

    def answer(window, noun, total, keys_for):
        for number in range(1, total + 1):
            window.shows(f"{noun} {number} of ")
            window.type(keys_for(number, is_backed[window.text().inner_text().strip()]))

    columns = ["--map", "output=response", "--map", "context=knowledge", "--map", "input=message"]
    with link(".", "review", file, "golden/begin", "--size", 12, *columns) as address:
        window = open_link(browser, address)
        answer(window, "Output", 12, lambda _, backed: "2" if backed else "1Not in the source\n")
        window.shows("All read")
        window.press("Enter")
        window.shows("Put ")
        window.type("nunbacked claim\nk1")
        window.shows("A criterion against")
        window.type("".join(f"{words}\n" for words in WORDING.values()))
        window.shows("ready for a judge")

    def overlap(case, _criterion):
        words = case.output.lower().split()
        return (
            "pass" if sum(w in case.context.lower() for w in words) > 0.8 * len(words) else "fail"
        )

    golden, judge = (
        jk.GoldenSet.open("golden/begin"),
        jk.Judge.from_function(overlap, name="overlap"),
    )
    run = judge.run(golden.rubric, jk.read_cases(file, golden=golden))
    jk.draw(file, golden.path, by=run, size=30)
    for rater, total, slip in (("first", 30, None), ("second", 20, 3)):
        with link(".", "label", golden.path, "--rater", rater, "--limit", total) as address:
            window = open_link(browser, address)
            answer(window, "Case", total, lambda n, backed, slip=slip: "12"[backed != (n == slip)])
            window.shows(f"{total} cases labelled")
    with link(".", "settle", golden.path, "--by", "first") as address:
        window = open_link(browser, address)
        answer(window, "Disagreement", 1, lambda _, backed: f"{'12'[backed]}As rated.\n")
        window.shows("1 disagreement settled")

    table = jk.certify(golden.reload(), judge).table.dropna(subset="human")
    expected = [is_backed[golden.case(id_).output.strip()] for id_ in table.case]
    assert len(table) == 30 and list(table.human == "pass") == expected
    assert {case.failure for case in golden.cases} == {None, "unbacked claim"}
