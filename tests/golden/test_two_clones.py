"""Two people work on one set, with real git and none of its settings."""

import os
import subprocess
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

import judgekit as jk
from judgekit.importing.scores import stored_scores
from tests.judges import as_cases, edit, labelled_set, replies, scripted, truth
from tests.support import make_set, read_lines, write_lines

SET = "golden/replies"
OUTPUTS = pd.DataFrame(replies(300, 100, prefix="o")).assign(rough=[1] * 300 + [0] * 100)


def git(folder, *arguments, check=True):
    person = {"NAME": "Rater", "EMAIL": "rater@example.com"}
    environment = {
        "PATH": os.environ["PATH"],
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        **{f"GIT_{role}_{key}": person[key] for role in ("AUTHOR", "COMMITTER") for key in person},
    }
    line = ["git", "-C", folder, *arguments]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
    assert not (check and done.returncode), done.stdout + done.stderr


def commit(folder):
    git(folder, "add", "golden")
    git(folder, "commit", "-m", f"Work in {folder}")


def merged(start, work, *, check=True):
    """Each clone works on the set that `start` made. One merges, and the other rebases."""
    Path("origin").mkdir()
    with chdir("origin"):
        start()
    git("origin", "init", "-b", "main")
    commit("origin")
    for name in ("one", "two"):
        git(".", "clone", "origin", name)
        with chdir(name):
            work(jk.GoldenSet.open(SET), name)
        commit(name)
    git("one", "fetch", "../two", "main")
    git("two", "fetch", "../one", "main")
    git("one", "merge", "FETCH_HEAD", "--no-edit", check=check)
    git("two", "rebase", "FETCH_HEAD", check=check)
    return [Path(name, SET).resolve() for name in ("one", "two")]


@pytest.mark.slow
def test_labels_decisions_causes_and_imports_merge_in_any_order():
    Path("prompt.txt").write_text("Is it right?")
    prompt = Path("prompt.txt").resolve()

    def start():
        make_set(replies(4, 0), {"first": ["pass"] * 4, "second": ["fail", "fail", None, None]})

    def work(golden, name):
        own, level = ("c0", "pass") if name == "one" else ("c1", "fail")
        golden.decide(own, "quality", level, reason="Read it again.", by=name)
        golden.diagnose("c2", "quality", "judge_wrong", judge=name)
        golden.add_label("c3", "quality", level, rater="first")
        golden.add_label("c2", "quality", "pass", rater="Third" if name == "one" else "third")
        frame = pd.DataFrame({"id": ["both", name], name: ["Shared.", name], "score": level})
        jk.import_cases(
            frame.assign(verdict="pass", batch=name),
            golden.path,
            columns={"output": name},
            labels={"quality": "verdict"},
            judge="outside",
            judge_prompt=prompt,
            judge_model="a-model",
            scores={"quality": "score"},
        )

    folders = merged(start, work)
    for file in [*folders[1].glob("labels/[!fs]*"), *folders[1].glob("imported/*")]:
        write_lines(file, reversed(read_lines(file)))
    one, two = map(jk.GoldenSet.open, folders)
    assert one.by_id == two.by_id
    for golden in (one, two):
        levels = {case: each.level for case, each in golden.consensus()["quality"].items()}
        assert levels == dict.fromkeys(golden.by_id, "pass") | {"c1": "fail", "c3": "fail"}
        assert (len(golden.cases), len(golden.raters())) == (7, 4)
        assert [len(golden.diagnoses(judge=name)) for name in ("one", "two")] == [1, 1]
        assert golden.columns == {"output": "two"}
        scores = {each.case: each.value for each in stored_scores(golden, "outside")}
        assert scores == {"one": "pass", "two": "fail", "both": "fail"}


@pytest.mark.parametrize(
    ("before", "asked", "sizes"),
    [
        (None, {"one": {"size": 30}, "two": {"size": 30}}, [30]),
        (None, {"one": {"size": 30}, "two": {"size": 20, "seed": 1}}, range(40, 51)),
        (20, {"one": {"size": 30}, "two": {"size": 20, "seed": 1}}, range(41, 51)),
        (None, {"one": {"size": 20}, "two": {"size": 30, "by": None}}, [30]),
    ],
)
def test_draws_from_the_same_outputs_count_those_outputs_once(before, asked, sizes):
    def start():
        make_set([])
        if before:
            jk.draw(OUTPUTS, SET, size=before, by="rough")

    folders = merged(start, lambda _, name: jk.draw(OUTPUTS, SET, **{"by": "rough"} | asked[name]))
    one, two = (jk.GoldenSet.open(folder).origin for folder in folders)
    [draw] = one.draws
    assert (one, draw.outputs) == (two, 400)
    assert len(set(draw.cases)) == len(draw.cases) in sizes


def label_all(golden, rater):
    for case in golden.cases:
        golden.add_label(case.id, "quality", truth(case.output), rater=rater)


def test_draws_from_different_outputs_both_count():
    def work(_, name):
        outputs = pd.DataFrame(replies(50, 50, prefix=name))
        label_all(jk.draw(outputs, SET, size={"one": 10, "two": 20}[name]).golden, name)

    for folder in merged(lambda: make_set([]), work):
        assert [draw.outputs for draw in jk.GoldenSet.open(folder).origin.draws] == [100, 100]


@pytest.mark.parametrize("again", [{"by": "rough"}, {"columns": {"input": "rough"}}])
def test_one_clone_labels_while_the_other_draws_again(again):
    def work(golden, name):
        label_all(golden, name) if name == "one" else jk.draw(OUTPUTS, SET, size=30, **again)

    for folder in merged(lambda: jk.draw(OUTPUTS, make_set([]).path, size=30), work):
        golden = jk.GoldenSet.open(folder)
        [draw] = golden.origin.draws
        assert set(draw.cases) == set(golden.consensus()["quality"])
        assert len(draw.cases) == 30


@pytest.mark.slow
def test_two_judges_are_calibrated_and_one_is_spot_checked_twice_on_a_day():
    def start():
        jk.certify(labelled_set(replies(40, 20)), scripted({}, "shared"), progress=False)

    def work(golden, name):
        jk.certify(golden, scripted({}, name), progress=False)
        outputs = as_cases(replies(30, 0, prefix=name))
        check = jk.spot_check(golden, scripted({}, "shared"), outputs)
        for case in check.sample.cases:
            check.sample.add_label(case.id, "quality", truth(case.output), rater="first")
        check.reveal()

    for golden in map(jk.GoldenSet.open, merged(start, work)):
        assert list(jk.history(golden)["judge"]) == ["shared", "one", "two"]
        assert len(list(golden.path.glob("spot-checks/shared/*/result.json"))) == 2
        for name in ("shared", "one", "two"):
            assert jk.check_certificate(golden, scripted({}, name)).valid


def add_another_case(golden, name):
    jk.import_cases(pd.DataFrame({"id": ["new"], "output": [name]}), golden.path)


def reword(golden, name):
    edit(golden.path / "golden.toml", "is right", f"is {name}")


@pytest.mark.parametrize("work", [add_another_case, reword])
def test_where_a_person_must_choose_the_message_names_the_merge_conflict(work):
    for folder in merged(lambda: make_set(replies(2, 0)), work, check=False):
        with pytest.raises(jk.MergeConflictError, match=r"lines? \d.*merge conflict"):
            jk.GoldenSet.open(folder)


def test_a_teams_own_attributes_stay_and_win():
    golden = make_set(replies(1, 0))
    (golden.path / ".gitattributes").write_text("/cases.jsonl merge=text\n")
    for output in ("One", "Two"):
        jk.import_cases(pd.DataFrame({"output": [output]}), golden.path)
    rules = [x for x in (golden.path / ".gitattributes").read_text().splitlines() if "cases" in x]
    assert rules == ["/cases.jsonl merge=union", "/cases.jsonl merge=text"]
