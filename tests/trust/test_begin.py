"""The embedded judge on BEGIN's human labels, by the commands of docs/evidence.md."""

import csv
import shutil

import pytest
from sklearn.metrics import cohen_kappa_score

from tests.pages import commands, examples, text_of
from tests.support import PROJECT, read_lines
from tests.trust.support import edit

pytestmark = pytest.mark.slow


def test_fitted_and_tuned_thresholds_agree_with_people(cli, shared):
    source = shared / "data/begin/begin_dev_wow.tsv"
    shutil.copytree(PROJECT / "docs/begin", "docs/begin")
    [script] = examples(text_of("docs/evidence.md"), "sh")
    importing, fitting, *_ = commands(script)
    assert cli(*(source if word == source.name else word for word in importing)).code == 0
    shutil.copytree("docs/begin", "golden/begin/judges", ignore=shutil.ignore_patterns("golden*"))

    def calibrated(judge):
        return cli("calibrate", "golden/begin", judge, "--json").json["criteria"]["groundedness"]

    fitted = cli(*fitting, "--json").json["criteria"]["groundedness"]
    with source.open(encoding="utf-8", newline="") as file:
        people = [row["begin_label"] for row in csv.DictReader(file, delimiter="\t")]
    scores = [verdict["score"] for verdict in read_lines("reports/begin/fitted/verdicts.jsonl")]
    assert fitted["scored"] == 430
    assert fitted["kappa"] == pytest.approx(cohen_kappa_score(people, scores))
    assert fitted["kappa"] >= 0.70

    tuning = cli("tune", "golden/begin", "untuned", "--json").json["criteria"]["groundedness"]
    assert tuning["tuning"]["kappa_before"] < 0.6 < tuning["tuning"]["kappa_after"]
    tuned = calibrated("untuned-tuned")
    assert (tuned["out_of_fold"], tuned["scored"]) == (True, 430)
    assert tuned["kappa"] == pytest.approx(tuning["tuning"]["kappa_after"])

    # A threshold that was moved by hand is no longer the fit that the folds stand for.
    edit("golden/begin/judges/untuned-tuned.toml", "thresholds = [0.8", "thresholds = [0.7")
    moved = calibrated("untuned-tuned")
    assert (moved["out_of_fold"], moved["scored"], moved["grade"]) == (False, 0, "unusable")
