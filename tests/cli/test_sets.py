from collections import Counter
from pathlib import Path

import openpyxl
import pytest

import judgekit as jk
from tests.support import write_lines

SET = "golden/replies"


def test_from_a_new_set_to_a_raters_labels(cli):
    write_lines("outputs.jsonl", [{"reply": f"Reply {n}", "score": n % 3} for n in range(200)])
    assert cli("new", "set", SET, "--owner", "team").code == 0
    drawn = cli("draw", "outputs.jsonl", SET, "--map", "output=reply", "--by", "score", "--json")
    assert (drawn.json["cases_added"], drawn.json["sampling"]) == (80, "spread")

    path = cli("sheet", SET, "--rater", "first", "--json").json["sheet"]
    book = openpyxl.load_workbook(path)
    book["Labels"]["C2"] = "Partly helpful"
    book.save(path)
    assert cli("import", path, SET, "--json").json["labels_added"] == 1
    assert jk.GoldenSet.open(SET).raters() == ["first"]


def test_raters_levels_and_cuts_per_criterion(cli):
    Path("in.csv").write_bytes(
        "output;a;b;c;s\ncafé;ok;poor;1;0.7\nb;ok;ok;0;0.1\n".encode("cp1252")
    )
    options = (
        "--label tone=a --label tone:second=b --label facts=c --rater third --levels tone=poor,ok "
        "--judge old --judge-prompt prompt.txt --judge-model m --score tone=s --cuts tone=0.5 "
        "--encoding cp1252 --json"
    )
    Path("prompt.txt").write_text("Is it kind?")
    result = cli("import", "in.csv", SET, *options.split()).json
    assert result["raters"] == ["a", "second", "third"]
    assert (result["labels_added"], result["scores_added"]) == (6, 2)


@pytest.mark.parametrize("option", [("--map", "output"), ("--cuts", "half"), ("--label", "x")])
def test_a_wrong_option_is_named(cli, option):
    outcome = cli("import", write_lines("in.jsonl", [{"output": "x"}]), SET, *option)
    assert (outcome.code, outcome.out) == (2, "")
    assert " ".join(option) in outcome.err


def test_public_replies_are_imported_with_their_labels(cli, shared):
    options = (
        "--map input=message --map context=knowledge --map output=response "
        "--map generator=model_name --label groundedness=begin_label --rater begin"
    )
    command = ["import", shared / "data/begin/begin_dev_wow.tsv", SET, *options.split()]
    assert "--levels" in cli(*command).err
    assert cli(*command, "--levels", "Not fully attributable,Fully attributable").code == 0
    labels = jk.GoldenSet.open(SET).labels("begin").values()
    assert Counter(label.level for label in labels) == {
        "Fully attributable": 180,
        "Not fully attributable": 250,
    }
