"""Certificates and ledgers that earlier releases wrote keep their force, and gain none."""

import json
from pathlib import Path

import pytest

import judgekit as jk
from tests.judges import calibrated, codes, days_later, edit
from tests.release.facts import open_both, released
from tests.support import read_lines, write_lines


def check(name):
    return jk.check_certificate(*open_both(name))


@pytest.mark.parametrize(
    ("workspace", "name", "stops"),
    [
        ("workspace", "curated/chat", []),
        ("workspace", "pairs/chat", []),
        ("workspace", "functions/outside", []),
        ("workspace", "graded/ollama", ["figures_not_blind", "low_grade", "model_labels"]),
        ("workspace-2", "drawn/chat", []),
        ("workspace-2", "drawn/wordy", ["proven_bias", "low_grade"]),
        ("workspace-2", "talks/chat", []),
        ("workspace-2", "edited/plain", []),
    ],
)
def test_a_released_certificate_holds_if_its_figures_do(workspace, name, stops, tmp_path):
    with released(workspace, tmp_path):
        assert check(name).codes() == stops
        with days_later(93):
            assert "expired" in check(name).codes()


@pytest.mark.parametrize("figures", [{"kappa_ci": [0.45, 0.9]}, {"false_pass_ci": [0, 0.55]}])
def test_one_that_met_only_the_older_bars_stops_the_gate(figures, tmp_path):
    with released("workspace", tmp_path):
        path = Path("golden/curated/certificates/chat.json")
        stored = json.loads(path.read_text())
        stored["criteria"] = {name: x | figures for name, x in stored["criteria"].items()}
        path.write_text(json.dumps(stored))
        assert check("curated/chat").codes() == ["graded_by_older_bars"]


def test_a_bar_that_the_user_changed_still_ends_it(tmp_path):
    with released("workspace", tmp_path):
        edit("golden/curated/golden.toml", "format = 1", "format = 1\nbars.min_kappa_low = 0.45")
        assert check("curated/chat").codes() == ["bar_changed"]


def test_an_unprobed_one_says_so(tmp_path):
    with released("workspace-2", tmp_path):
        found = [check(f"drawn/{name}").certificate for name in ("chat", "plain")]
        assert [each.criteria["accuracy"].probed for each in found] == [True, False]


@pytest.mark.parametrize(
    ("workspace", "name"), [("workspace", "functions/plain"), ("workspace-2", "drawn/plain")]
)
def test_labels_that_a_release_saw_are_the_first_labels(workspace, name, tmp_path):
    with released(workspace, tmp_path):
        golden, judge = open_both(name)
        case = next(case for case, x in golden.consensus()["accuracy"].items() if not x.disputed)
        for path in golden.path.glob("labels/*.jsonl"):
            other = {"pass": "fail", "fail": "pass"}
            rows = read_lines(path)
            write_lines(
                path, [x | {"level": other[x["level"]]} if x["case"] == case else x for x in rows]
            )
        for _ in range(2):
            assert jk.certify(golden, judge, probes=False)["accuracy"].changed_after_verdict == 1


def test_a_releases_tries_and_findings_count(tmp_path):
    with released("workspace-2", tmp_path):
        result = calibrated(*open_both("drawn/wordy"))["accuracy"]
        assert result.looks > 1
        assert codes(result) == ["proven_bias"]
