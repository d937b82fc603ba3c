"""The embedded judge on BEGIN's human labels, by the commands of docs/evidence.md."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from tests.benchmarks import public_sets
from tests.benchmarks.fitting import one_split
from tests.benchmarks.gates import other_generators
from tests.journeys.worlds import holds, label, shares
from tests.pages import commands, examples, text_of
from tests.support import PROJECT, read_lines

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def shared_cache(workspace, cache):
    """The model reads the 430 replies once for all the tests."""
    (workspace / ".judgekit").symlink_to(cache)


def test_the_readmes_steps_give_intervals_that_hold_the_figures_of_all_the_replies(cli, shared):
    source = shared / "data/begin/begin_dev_wow.tsv"
    people = pd.read_csv(source, sep="\t").begin_label
    fields = {
        "input": "message",
        "context": "knowledge",
        "output": "response",
        "group": "knowledge",
    }
    mapping = [word for pair in fields.items() for word in ("--map", "=".join(pair))]
    held = []
    for seed in range(10):
        shutil.rmtree("golden", ignore_errors=True)
        Path("golden/begin/judges").mkdir(parents=True)
        shutil.copy(PROJECT / "docs/begin/golden.toml", "golden/begin")
        shutil.copy(PROJECT / "docs/begin/fitted.toml", "golden/begin/judges")
        ran = cli("run", "golden/begin", "fitted", "--cases", source, *mapping, "--json").json
        drawing = ("--by", "fitted", "--size", 100, "--seed", seed, *mapping)
        assert cli("draw", source, "golden/begin", *drawing).code == 0
        golden, run = jk.GoldenSet.open("golden/begin"), jk.Run.load(ran["path"])
        ids = [verdict.case for verdict in run.verdicts]
        label(golden, dict(zip(ids, people, strict=True)), "groundedness")
        judge = jk.Judge.open("fitted", within=golden.path)
        found = jk.certify(golden, judge, probes=False)["groundedness"].agreement

        good = people == "Fully attributable"
        passed = pd.Series([verdict.score == "Fully attributable" for verdict in run.verdicts])
        rate = jk.pass_rate(golden, run, "groundedness").corrected
        held.append(
            {
                "kappa": holds(found.kappa, cohen_kappa_score(good, passed)),
                "let through": holds(found.false_pass, passed[~good].mean()),
                "good failed": holds(found.false_fail, (~passed[good]).mean()),
                "pass rate": holds(rate, good.mean()),
            }
        )
    print(shares(held))
    assert shares(held).min() >= 0.8 and shares(held).mean() >= 0.9


def test_the_documented_tuning_agrees_with_people(cli, shared):
    source = shared / "data/begin/begin_dev_wow.tsv"
    shutil.copytree(PROJECT / "docs/begin", "docs/begin")
    [script] = examples(text_of("docs/evidence.md"), "sh")
    importing, tuning, _ = commands(script)
    assert cli(*(source if word == source.name else word for word in importing)).code == 0
    shutil.copytree("docs/begin", "golden/begin/judges", ignore=shutil.ignore_patterns("golden*"))

    def calibrated(judge):
        found = cli("calibrate", "golden/begin", judge, "--no-probes", "--no-report", "--json")
        return found.json["criteria"]["groundedness"]

    fitted, people = calibrated("fitted"), pd.read_csv(source, sep="\t").begin_label
    scores = [verdict["score"] for verdict in read_lines("reports/begin/fitted/verdicts.jsonl")]
    assert fitted["kappa"] == pytest.approx(cohen_kappa_score(people, scores))
    assert (fitted["scored"], fitted["kappa"] >= 0.7) == (430, True)

    gain = cli(*tuning, "--json").json["criteria"]["groundedness"]["tuning"]
    assert gain["kappa_before"] < 0.6 < gain["kappa_after"]
    tuned = calibrated("untuned-tuned")
    assert (tuned["out_of_fold"], tuned["scored"]) == (True, 430)
    assert tuned["kappa"] == pytest.approx(gain["kappa_after"])


def test_from_100_labels_the_fit_beats_a_threshold_on_the_other_replies(shared):
    replies = public_sets.begin(shared / "data")
    found = pd.DataFrame([one_split(replies, seed) for seed in range(100, 104)]).mean()
    assert found["fitted"] >= found["threshold"] + 0.03


def test_a_generator_is_not_green_unearned_by_a_judge_certified_on_the_others(shared):
    found = other_generators(shared / "data", seeds=[0], overlap=0.7).dropna(subset="judge")
    print(found.T)
    assert len(found) >= 2
    assert not found["green, 2 points under"].any()
    assert found["untested"].max() < 0.05, "another generator is an ordinary new release"
