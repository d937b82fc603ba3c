from datetime import date, timedelta

import pytest

import judgekit as jk
from judgekit.pipeline.lint import wording_findings
from tests.judges import edit, edit_json, labelled_set, replies
from tests.support import PASS_FAIL, PROJECT, make_set


def codes(golden):
    return {finding.code for finding in jk.lint(golden.reload()).findings}


def tidy(cases=None, **options):
    golden = labelled_set(cases or replies(40, 20), **options)
    edit(golden.path / "golden.toml", "2026-12-01", str(date.today()))
    return golden


def test_a_tidy_set_has_no_findings(cli):
    outcome = cli("lint", tidy().path, "--json")
    assert (outcome.code, outcome.json["findings"]) == (0, [])


@pytest.mark.parametrize(
    ("definition", "rule"),
    [
        ("The output is valid JSON.", "code-could-check"),
        ("The reply states the exact amount of the refund.", "code-could-check"),
        ("The summary is under 50 words.", "code-could-check"),
        ("The reply contains the word 'sorry'.", "code-could-check"),
        ("The reply is accurate, polite and brief.", "several-things"),
        ("Is it true? Is it kind?", "several-things"),
    ],
)
def test_wording_is_only_advice_and_can_be_silenced(cli, definition, rule):
    golden = tidy(rubric=PASS_FAIL.replace("The reply is right.", definition))
    assert (codes(golden), cli("lint", golden.path).code) == ({f"{rule}:quality"}, 0)
    edit(golden.path / "golden.toml", "[criteria", f'lint.ignore = "{rule}:quality"\n[criteria')
    assert codes(golden) == set()


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('owner = "team"', "", "no-owner"),
        (str(date.today()), str(date.today() - timedelta(100)), "review-overdue"),
        ('pass = "pass"', "", "no-pass-line:quality"),
        ("The reply is right.", "TODO", "undefined:quality"),
    ],
)
def test_upkeep(cli, old, new, code):
    golden = tidy()
    edit(golden.path / "golden.toml", old, new)
    assert (codes(golden), cli("lint", golden.path).code) == ({code}, 1)


def test_labels():
    assert codes(tidy(replies(20, 10))) == {"too-small:quality"}
    assert codes(tidy(replies(57, 3))) == {"one-sided:quality"}
    assert codes(tidy(raters=["first"], path="golden/one")) == {"one-rater:quality"}
    assert "no-human-labels:quality" in codes(make_set(replies(5, 5), path="golden/none"))
    assert "no-human-labels:groundedness" in codes(
        jk.GoldenSet.open(PROJECT / "golden/support-replies")
    )


def test_judges():
    golden = tidy(replies(40, 20, generator="gpt-4o-mini"))
    jk.new_judge(golden.path, "loose", model="openai/gpt-4o")
    jk.new_judge(golden.path, "sound", model="anthropic/claude-haiku-4-5-20251001")
    assert codes(golden) == {"unpinned-model:loose", "same-family:loose"}


def test_an_unwatched_certificate_and_an_unversioned_edit(certified):
    golden = certified.golden
    edit(golden.path / "golden.toml", "2026-12-01", str(date.today()))
    assert (codes(golden), jk.lint(golden).exit_code) == (set(), 0)
    edit_json(certified.certificate, date=str(date.today() - timedelta(30)))
    assert (codes(golden), jk.lint(golden).exit_code) == ({"no-spot-check:chat"}, 1)
    edit(golden.path / "cases.jsonl", "c1 is", "c1 really is")
    assert "version-unchanged" in codes(golden)
    edit(golden.path / "golden.toml", "version = 1", "version = 2")
    assert "version-unchanged" not in codes(golden)


@pytest.mark.parametrize("kind", ["Invalid JSON", "the YAML is malformed", "Reply too long"])
def test_a_kind_of_failure_that_code_could_check(kind):
    assert [finding.rule for finding in wording_findings("kind", kind)] == ["code-could-check"]
    assert wording_findings("kind", "Invents a refund policy") == []


def test_a_chat_judge_without_a_temperature():
    golden = tidy()
    jk.new_judge(golden.path, "warm", model="openai/gpt-4o-2024-08-06")
    jk.new_judge(golden.path, "takes-none", model="anthropic/claude-haiku-4-5-20251001")
    assert codes(golden) == set()
    edit(golden.path / "judges/warm.toml", "temperature = 0", "")
    assert codes(golden) == {"no-temperature:warm"}
