from functools import partial
from pathlib import Path

import pytest

import judgekit as jk
from tests.judging.support import CASE, RUBRIC, numbered, rubric_of, scores, write_judge


def fingerprint(judge):
    return judge.card(RUBRIC).criteria["quality"].fingerprint


def file_judge(source):
    path = write_judge("judges/rules.toml", model="python/rules.py:judge")
    Path("judges/rules.py").write_text(source, encoding="utf-8")
    return jk.Judge.open(path)


@pytest.mark.parametrize(
    ("result", "score", "quote_found"),
    [
        ("1", "1", None),
        (0, "0", None),
        ("Fine.\nScore: 1", "1", None),
        ({"score": 1, "quote": "at nine"}, "1", True),
        ({"score": 1, "quote": "at ten"}, "1", False),
        (True, None, None),
        (0.7, None, None),
        (None, None, None),
        ({("not", "json"): 1}, None, None),
    ],
)
def test_what_a_function_may_return(result, score, quote_found):
    [verdict] = jk.Judge.from_function(lambda *_: result).run(rubric_of("0", "1"), [CASE]).verdicts
    assert (verdict.score, verdict.quote_found) == (score, quote_found)


def test_a_function_sees_only_the_texts_and_is_never_cached():
    seen = []
    judge = jk.Judge.from_function(lambda case, _: seen.append(case.model_dump_json()) or "pass")
    case = jk.Case(id="SECRET", output="Visible", tags="SECRET", failure="SECRET", label="SECRET")
    for _ in range(2):
        judge.run(RUBRIC, [case])
    assert [("Visible" in each, "SECRET" in each) for each in seen] == [(True, False)] * 2


def test_an_exception_leaves_the_case_unscored_and_its_message_unshown():
    def fragile(case, criterion):
        if case.output == "Reply 1.":
            raise ValueError("bad key sk-hush")
        return "pass"

    run = jk.Judge.from_function(fragile).run(RUBRIC, numbered(3))
    assert scores(run) == ["pass", None, "pass"]
    assert run.verdicts[1].problem.startswith("failed: ValueError in test_functions.py, line ")
    assert "hush" not in repr(run.verdicts)


def test_a_function_that_always_raises_stops_the_run():
    with pytest.raises(jk.RunStoppedError, match="ZeroDivisionError"):
        jk.Judge.from_function(lambda *_: 1 / 0).run(RUBRIC, numbered(20))


def test_the_fingerprint_follows_a_functions_code_and_values():
    def shorter_than(case, criterion, limit):
        return "pass" if len(case.output) < limit else "fail"

    def closure(limit):
        return lambda case, criterion: shorter_than(case, criterion, limit)

    class Rule:
        def __init__(self, limit):
            self.limit = limit

        def __call__(self, case, criterion):
            return shorter_than(case, criterion, self.limit)

    def without_source(limit):
        return eval(f"lambda case, _: len(case.output) < {limit}")

    for make in (closure, Rule, without_source, lambda limit: partial(shorter_than, limit=limit)):
        first, same, other = (fingerprint(jk.Judge.from_function(make(n))) for n in (5, 5, 6))
        assert first == same != other


def test_a_judge_file_runs_its_python_file_but_not_for_a_dry_run():
    judge = file_judge(
        "from pathlib import Path\nPath('ran').touch()\nBEST = -1\n"
        "def judge(case, criterion):\n    return list(criterion.levels)[BEST]\n"
    )
    judge.plan(RUBRIC, [CASE])
    assert not Path("ran").exists()
    assert scores(judge.run(RUBRIC, [CASE])) == ["pass"]


def test_a_python_files_code_changes_the_fingerprint_and_its_comments_do_not():
    sources = ("LIMIT = 5", "LIMIT=5  # words", "LIMIT = 6")
    first, commented, other = (fingerprint(file_judge(source)) for source in sources)
    assert first == commented != other


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def judge(:", "rules.py, line 1"),
        ("judge = 1", "rules.py.*'judge'"),
        ("\nimport absent_module", "ModuleNotFoundError in rules.py, line 2"),
    ],
)
def test_a_broken_python_file_is_named(source, message):
    with pytest.raises(jk.InputError, match=message):
        file_judge(source).run(RUBRIC, [CASE])
