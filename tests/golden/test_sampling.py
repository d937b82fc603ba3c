from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import judgekit as jk
from tests.support import write_lines

SET = "golden/replies"


@pytest.fixture
def outputs():
    """Mostly good, short and about billing. One in 25 is bad."""
    rows = [
        {
            "id": str(number),
            "output": f"Reply {number} " + "word " * (number % 97),
            "tags": ["billing", "legal"] if number % 31 == 0 else ["billing"],
            "rough": number / 10_000 + (0 if number % 25 == 0 else 0.9),
            "verdict": "fail" if number % 25 == 0 else "pass",
        }
        for number in range(1000)
    ]
    return write_lines(Path("logs/outputs.jsonl").resolve(), rows)


def bad(golden):
    return [int(case.id) % 25 == 0 for case in golden.cases]


def test_a_spread_covers_quality_tags_and_lengths_and_hides_the_score(outputs):
    golden = jk.draw(outputs, SET, size=60, by="rough").golden
    assert sum(bad(golden)) == 30
    assert len(set(bad(golden)[::2])) == 2
    assert sum("legal" in case.tags for case in golden.cases) >= 20
    lengths = Counter(min(int(case.id) % 97 // 24, 3) for case in golden.cases)
    assert min(lengths[quarter] for quarter in range(4)) >= 10
    assert "rough" not in (golden.path / "cases.jsonl").read_text()
    assert golden.settings.sampling.model_dump() == {
        "method": "spread",
        "source": "outputs.jsonl",
        "population": 1000,
        "size": 60,
        "seed": 0,
    }


def test_the_seed_decides_the_draw(outputs):
    first, same, other = (
        list(jk.draw(outputs, f"golden/{name}", seed=seed).golden.by_id)
        for name, seed in [("first", 1), ("same", 1), ("other", 2)]
    )
    assert first == same != other


def test_a_spread_takes_no_text_twice():
    texts = ["Thanks a lot", " thanks  A LOT\n", "Ｔhanks a lot", "Bye", "Hello"]
    write_lines("in.jsonl", [{"output": text} for text in texts])
    jk.import_cases(write_lines("known.jsonl", [{"output": "BYE"}]), SET)
    drawn = jk.draw("in.jsonl", SET)
    assert drawn.cases_added == 2
    assert "only 2 new" in str(drawn)
    assert "not quality" in str(drawn)


def test_a_random_sample_keeps_repeats_at_their_true_share():
    write_lines("in.jsonl", [{"output": "Sorry." if n % 2 else str(n)} for n in range(2000)])
    golden = jk.draw("in.jsonl", SET, size=400, method="random").golden
    # Three standard errors either side of 200.
    assert 170 < sum(case.output == "Sorry." for case in golden.cases) < 230


@pytest.mark.parametrize(("size", "failures"), [(50, 25), (100, 40)])
def test_by_verdict_draws_equally_while_it_can(outputs, size, failures):
    golden = jk.draw(outputs, SET, size=size, method="by_verdict", by="verdict").golden
    assert (len(golden.cases), sum(bad(golden))) == (size, failures)
    assert golden.settings.sampling.method == "by_verdict"


@pytest.mark.parametrize(("columns", "is_told"), [({}, True), ({"input": "Question"}, False)])
def test_a_column_that_raters_will_not_see_is_mentioned(columns, is_told):
    frame = pd.DataFrame({"Question": ["Why?", "How?"], "output": ["Because.", "Like so."]})
    assert ("and not Question" in str(jk.draw(frame, "golden/new", columns=columns))) == is_told


def test_a_one_sided_draw_is_warned_of(outputs):
    assert "are 'pass'" in jk.draw(outputs, SET, method="random", by="verdict").warnings[0]


def test_a_sample_may_be_repeated_or_enlarged(outputs):
    added = [jk.draw(outputs, SET, size=size, method="random") for size in (50, 50, 70)]
    assert [drawn.cases_added for drawn in added] == [50, 0, 20]
    assert added[-1].golden.settings.sampling.method == "random"


@pytest.mark.parametrize("method", ["random", "by_verdict"])
@pytest.mark.parametrize("add", [jk.draw, jk.import_cases])
def test_other_cases_make_a_sample_curated(outputs, method, add):
    jk.draw(outputs, SET, method=method, by="verdict")
    added = add(write_lines("more.jsonl", [{"output": "Picked."}]), SET)
    assert added.golden.settings.sampling.method == "curated"
    assert "marked as curated" in str(added)
    assert "# Plan for" in Path(SET, "golden.toml").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "by_verdict"}, "--by COLUMN"),
        ({"method": "by_verdict", "by": "rough"}, "too many"),
        ({"method": "best"}, "not a method"),
        ({"by": "ruogh"}, "Did you mean 'rough'"),
        ({"size": 0}, "at least one"),
    ],
)
def test_a_wrong_draw_makes_no_set(outputs, options, message):
    with pytest.raises(jk.InputError, match=message):
        jk.draw(outputs, SET, **options)
    assert not Path("golden").exists()
