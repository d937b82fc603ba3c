from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import judgekit as jk
from tests.journeys.worlds import fresh_set
from tests.support import read_lines, write_lines

SET = "golden/replies"


def rows(count=1000):
    """Mostly good, short and about billing. One in 25 is bad."""
    return [
        {
            "id": str(number),
            "question": f"Question {number}",
            "output": f"Reply {number} " + "word " * (number % 97),
            "tags": ["billing", "legal"] if number % 10 == 3 else ["billing"],
            "rough": number / 10_000 + (0 if number % 25 == 0 else 0.9),
            "verdict": "fail" if number % 25 == 0 else "pass",
        }
        for number in range(count)
    ]


@pytest.fixture
def outputs():
    return write_lines(Path("logs/outputs.jsonl").resolve(), rows())


def bad(golden):
    return [int(case.id) % 25 == 0 for case in golden.cases]


def label_one(golden):
    golden.add_label(golden.cases[0].id, "helpfulness", "helpful", rater="first")


def describes(golden):
    labels = [{"case": c.id, "criterion": "helpfulness", "level": "helpful"} for c in golden.cases]
    write_lines(golden.path / "labels/all.jsonl", labels)
    run = jk.Judge.from_function(lambda *_: "helpful").run(golden.rubric, golden.cases)
    return jk.calibrate(golden, run)["helpfulness"].to_dict()["describes"]


# The square roots of 40 and 960 are as 17 to 83.
@pytest.mark.parametrize("how", [{"by": "rough"}, {"by": "verdict", "method": "by_verdict"}])
def test_strata_get_labels_by_the_square_root_of_their_size(outputs, how):
    golden = jk.draw(outputs, SET, size=100, **how).golden
    assert sum(bad(golden)) == 17
    assert 0 < sum(bad(golden)[:50]) < 17, "the order tells raters nothing"
    assert f'"{how["by"]}"' not in (golden.path / "cases.jsonl").read_text()
    assert golden.settings.sampling.model_dump() == {
        "method": how.get("method", "spread"),
        "source": "outputs.jsonl",
        "population": 1000,
        "size": 100,
        "seed": 0,
    }


def test_tags_get_their_due_share_and_no_more(outputs):
    golden = jk.draw(outputs, SET, size=60).golden
    assert sum("legal" in case.tags for case in golden.cases) == 6


@pytest.mark.slow
def test_every_output_has_the_same_chance_in_an_enlarged_draw():
    frame, times = pd.DataFrame(rows(12)), Counter()
    for seed in range(120):
        fresh_set()
        jk.draw(frame, SET, size=3, seed=seed)
        times.update(jk.draw(frame, SET, size=6, seed=seed).golden.by_id.keys())
    # Three and a half standard errors either side of 60.
    assert len(times) == 12
    assert all(41 <= count <= 79 for count in times.values())


def test_the_seed_decides_the_draw(outputs):
    first, same, other = (
        list(jk.draw(outputs, f"golden/{name}", seed=seed).golden.by_id)
        for name, seed in [("first", 1), ("same", 1), ("other", 2)]
    )
    assert first == same != other


@pytest.mark.parametrize("method", ["random", "spread"])
def test_copies_keep_their_true_share(method):
    write_lines("in.jsonl", [{"output": "Sorry." if n % 2 else str(n)} for n in range(2000)])
    jk.draw("in.jsonl", SET, size=200, method=method)
    golden = jk.draw("in.jsonl", SET, size=400, method=method).golden
    assert len(golden.cases) == 400
    assert 170 < sum(case.output == "Sorry." for case in golden.cases) < 230


@pytest.mark.parametrize(("columns", "is_told"), [({}, True), ({"input": "Question"}, False)])
def test_a_column_that_raters_will_not_see_is_mentioned(columns, is_told):
    frame = pd.DataFrame({"Question": ["Why?", "How?"], "output": ["Because.", "Like so."]})
    assert ("and not Question" in str(jk.draw(frame, "golden/new", columns=columns))) == is_told


def test_a_one_sided_draw_is_warned_of(outputs):
    assert "are 'pass'" in jk.draw(outputs, SET, method="random", by="verdict").warnings[0]


@pytest.mark.slow
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(4, 30)), min_size=1, max_size=5))
def test_a_set_holds_the_largest_size_asked_for_with_each_seed(asked):
    frame, largest = pd.DataFrame(rows(200)), {}
    fresh_set()
    for seed, size in asked:
        largest[seed] = max(size, largest.get(seed, 0))
        golden = jk.draw(frame, SET, size=size, seed=seed, by="verdict").golden
        assert len(golden.cases) == sum(largest.values())
    assert f"200 outputs, from a random draw of {len(golden.cases)} " in describes(golden)


def test_a_rerun_adds_nothing_after_a_new_row_a_mapping_or_an_added_case(outputs):
    label_one(jk.draw(outputs, SET, size=50, by="verdict").golden)
    write_lines(outputs, rows(1010))
    jk.import_cases(pd.DataFrame({"output": ["Picked."]}), SET)
    for columns in ({}, {"input": "question"}):
        again = jk.draw(outputs, SET, size=50, by="verdict", columns=columns)
        assert (again.cases_added, "changed since" in str(again)) == (0, True)
    with pytest.raises(jk.InputError, match="Another `seed`"):
        jk.draw(outputs, SET, size=80, by="verdict", columns={"input": "question"})
    enlarged = jk.draw(outputs, SET, size=80, by="verdict")
    assert (enlarged.cases_added, "left out" in str(enlarged)) == (30, True)
    assert describes(enlarged.golden) == (
        "These figures describe the 1,000 outputs of outputs.jsonl, from a random draw of 80 "
        "labelled cases; they leave out 1 case from outside the draw."
    )


def test_a_draw_can_be_put_right_until_someone_labels(outputs):
    jk.draw(outputs, SET, size=50)
    jk.draw(outputs, SET, size=50, by="verdict")
    golden = jk.draw(outputs, SET, size=50, by="verdict", columns={"input": "question"}).golden
    assert (len(golden.cases), sum(bad(golden))) == (50, 8)
    assert all(case.input for case in golden.cases)
    assert describes(golden).endswith("outputs.jsonl, from a random draw of 50 labelled cases.")


def test_a_draw_by_another_signal_replaces_the_first_and_keeps_its_labels(outputs):
    label_one(jk.draw(outputs, SET, size=50).golden)
    golden = jk.draw(outputs, SET, size=60, by="verdict").golden
    assert len(golden.labels("first")) == 1
    assert jk.draw(outputs, SET, size=50).cases_added == 0
    assert "the 1,000 outputs of outputs.jsonl, from a random draw of 60 " in describes(golden)


def test_draws_from_two_files_describe_both(outputs):
    jk.draw(outputs, SET, size=50)
    more = write_lines("more.jsonl", [{"output": f"Later {n}"} for n in range(300)])
    sentence = describes(jk.draw(more, SET, size=20).golden)
    assert "the 300 outputs of more.jsonl" in sentence
    assert "the 1,000 outputs of outputs.jsonl" in sentence
    assert "# Plan for" in Path(SET, "golden.toml").read_text()


def test_a_draw_by_a_judge_uses_its_run_and_shows_raters_none_of_it(outputs, cli):
    golden = jk.new_set(SET)
    (golden.path / "judges").mkdir()
    (golden.path / "judges/rule.toml").write_text('model = "python/rule.py:judge"')
    (golden.path / "judges/rule.py").write_text(
        "def judge(case, _):\n"
        "    return 'helpful' if int(case.output.split()[1]) % 25 else 'unhelpful'\n"
    )
    assert "judgekit run" in cli("draw", outputs, SET, "--by", "rule").err
    verdicts = cli("run", SET, "rule", "--cases", outputs, "--json").json["path"]
    assert "holds verdicts" in cli("draw", verdicts, SET, "--by", "score").err
    assert "same --map" in cli("draw", outputs, SET, "--by", "rule", "--map", "input=question").err
    assert cli("draw", outputs, SET, "--by", "rule", "--size", 100).code == 0
    assert sum(bad(golden.reload())) == 17
    assert "helpful" not in (golden.path / "cases.jsonl").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "by_verdict"}, 'by="COLUMN"'),
        ({"method": "best"}, "not a method"),
        ({"by": "ruogh"}, "Did you mean 'rough'"),
        ({"size": 0}, "at least one"),
    ],
)
def test_a_wrong_draw_makes_no_set(outputs, options, message):
    with pytest.raises(jk.InputError, match=message):
        jk.draw(outputs, SET, **options)
    assert not Path("golden").exists()


def as_released(golden):
    for file in (golden.path / "draws").iterdir():
        file.unlink()
    label_one(golden)
    return golden


def test_a_released_random_draw_can_be_enlarged(outputs):
    as_released(jk.draw(outputs, SET, size=50, method="random").golden)
    added = [jk.draw(outputs, SET, size=size, method="random") for size in (50, 70, 70)]
    assert [each.cases_added for each in added] == [0, 20, 0]
    assert describes(added[-1].golden).endswith("from a random draw of 70 labelled cases.")


def test_a_released_draw_by_score_stays_without_weights_until_the_fresh_draw(outputs):
    golden = as_released(jk.draw(outputs, SET, size=50, by="rough").golden)
    again = jk.draw(outputs, SET, size=50, by="rough")
    assert (again.cases_added, "seed=1" in str(again)) == (0, True)
    assert "no weights" in describes(jk.import_cases(pd.DataFrame({"output": ["Hi"]}), SET).golden)
    fresh = jk.draw(outputs, SET, size=50, by="rough", seed=1)
    assert fresh.cases_known > 0
    assert fresh.cases_known + fresh.cases_added == 50
    assert "from a random draw of 50" in describes(fresh.golden)
    assert len(read_lines(golden.labels_file("first"))) == 1
