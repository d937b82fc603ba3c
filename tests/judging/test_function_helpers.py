"""A function judge's own modules: they load from its folder, and its fingerprint covers them."""

import ast
import importlib
import sys
from pathlib import Path

import pytest

import judgekit as jk
from judgekit.files import digest
from tests.judges import as_cases, edit, labelled_set, replies
from tests.judging.support import CASE, RUBRIC, scores, write_judge

CALL = "def judge(case, criterion):\n    return {}\n"
LEVEL = "def level():\n    return 'fail'\n"
# By the way of importing: the judge's file, and its helpers. One of them says 'fail'.
LAYOUTS = {
    "import": ("import aid\n" + CALL.format("aid.level()"), {"aid.py": LEVEL}),
    "from": ("from aid import level\n" + CALL.format("level()"), {"aid.py": LEVEL}),
    "a list": ("from aid import ALL\n" + CALL.format("ALL[0]"), {"aid.py": "ALL = ['fail']"}),
    "when called": (
        "def judge(case, criterion):\n    import aid\n    return aid.level()\n",
        {"aid.py": LEVEL},
    ),
    "through another": (
        "import aid\n" + CALL.format("aid.deep.level()"),
        {"aid.py": "import deep", "deep.py": "import aid\n" + LEVEL},
    ),
    "package": (
        "import aid.one\n" + CALL.format("aid.one.level()"),
        {"aid/__init__.py": "", "aid/one.py": "from .two import level", "aid/two.py": LEVEL},
    ),
    "bare folder": ("from aid import one\n" + CALL.format("one.level()"), {"aid/one.py": LEVEL}),
    "dataclass": (
        "import aid\n" + CALL.format("aid.Rule().level"),
        {"aid.py": "import dataclasses as d\n@d.dataclass\nclass Rule:\n level: 'str' = 'fail'"},
    ),
}


def card(judge):
    return judge.card(RUBRIC).criteria["quality"]


def file_judge(source, helpers, folder="judges"):
    path = write_judge(f"{folder}/rules.toml", model="python/rules.py:judge")
    for name, text in {"rules.py": source, **helpers}.items():
        Path(folder, name).parent.mkdir(exist_ok=True)
        Path(folder, name).write_text(text, encoding="utf-8")
    return jk.Judge.open(path)


def soften(helpers):
    [name] = [name for name, text in helpers.items() if "'fail'" in text]
    edit(Path("judges", name), "'fail'", "'pass'")


@pytest.fixture
def live_judge(monkeypatch):
    """Imports judges/rules.py afresh, as a user's own program would."""

    def forget():
        for name in [n for n in sys.modules if n.partition(".")[0] in ("rules", "aid", "deep")]:
            del sys.modules[name]

    def load():
        forget()
        monkeypatch.syspath_prepend(Path("judges").resolve())
        return jk.Judge.from_function(importlib.import_module("rules").judge)

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield load
    forget()


@pytest.mark.parametrize("way", LAYOUTS)
def test_an_edited_helper_changes_the_verdict_and_the_fingerprint(way):
    judge, path = file_judge(*LAYOUTS[way]), list(sys.path)
    before = card(judge).fingerprint
    assert scores(judge.run(RUBRIC, [CASE])) == ["fail"]
    soften(LAYOUTS[way][1])
    assert scores(judge.run(RUBRIC, [CASE])) == ["pass"]
    assert card(judge).fingerprint != before
    assert sys.path == path
    assert not [name for name in sys.modules if name == "aid" or name.startswith("_judge_")]


@pytest.mark.parametrize("way", LAYOUTS)
def test_a_live_functions_helpers_count_too(way, live_judge):
    file_judge(*LAYOUTS[way])
    before = card(live_judge()).fingerprint
    assert card(live_judge()).fingerprint == before
    soften(LAYOUTS[way][1])
    assert card(live_judge()).fingerprint != before


def test_a_live_function_covers_the_functions_it_calls_and_not_the_rest_of_its_file(live_judge):
    file_judge(LEVEL + CALL.format("[level() for _ in 'x'][0]") + "OTHER = 1\n", {})
    before = card(live_judge()).fingerprint
    edit("judges/rules.py", "OTHER = 1", "OTHER = 22")
    assert card(live_judge()).fingerprint == before
    edit("judges/rules.py", "'fail'", "'pass'")
    assert card(live_judge()).fingerprint != before


def test_what_a_dataclass_generates_is_left_out(live_judge):
    """Its bytecode differs between Python versions."""
    rule = "class Rule:\n    def level(self):\n        return 'fail'\n" + CALL.format(
        "Rule().level()"
    )
    file_judge(rule, {})
    plain = card(live_judge()).fingerprint
    file_judge("import dataclasses\n@dataclasses.dataclass\n" + rule, {})
    assert card(live_judge()).fingerprint == plain
    edit("judges/rules.py", "'fail'", "'pass'")
    assert card(live_judge()).fingerprint != plain


def test_old_code_in_memory_cannot_earn_the_edited_files_certificate(live_judge):
    file_judge(*LAYOUTS["import"])
    judge = live_judge()
    before = card(judge).fingerprint
    soften(LAYOUTS["import"][1])
    with pytest.raises(jk.InputError, match=r"aid\.py"):
        judge.run(RUBRIC, [CASE])
    assert card(live_judge()).fingerprint != before


def test_two_judges_keep_their_own_helpers():
    source, helpers = LAYOUTS["when called"]
    harsh = file_judge(source, helpers)
    kind = file_judge(source, {"aid.py": LEVEL.replace("fail", "pass")}, "others")
    runs = [judge.run(RUBRIC, [CASE]) for judge in (harsh, kind, harsh)]
    assert [scores(run) for run in runs] == [["fail"], ["pass"], ["fail"]]


def test_finding_helpers_runs_nothing_and_ignores_comments_and_other_files():
    judge = file_judge("import aid", {"aid.py": "open('ran', 'w')", "unused.py": "A = 1"})
    before = card(judge).fingerprint
    edit("judges/aid.py", "open", "# A comment\nopen")
    edit("judges/unused.py", "1", "2")
    assert (card(judge).fingerprint, Path("ran").exists()) == (before, False)


def test_installed_modules_are_neither_hashed_nor_hidden():
    source = "import json, numpy, judgekit\n" + CALL.format("json.loads('\"pass\"')")
    judge = file_judge(source, {"json.py": "1 / 0", "numpy.py": "1 / 0"})
    assert card(judge).parts["code"] == digest(ast.unparse(ast.parse(source)))
    assert scores(judge.run(RUBRIC, [CASE])) == ["pass"]


@pytest.mark.parametrize(
    ("source", "on_python_3_11"),
    [
        ("f\"{d['a']}\"", "f\"{d['a']}\""),
        ('f"{1 if x else 2}"', "f'{(1 if x else 2)}'"),
        ('f"{x!r:>{width}} of {{n}}\\n"', "f'{x!r:>{width}} of {{n}}\\n'"),
        ("f'''\"{d['a']}\" is {x=}'''", "f'''\"{d['a']}\" is x={x!r}'''"),
        ("f\"{', '.join(f'{x}' for x in y)}\"", "f\"{', '.join((f'{x}' for x in y))}\""),
    ],
)
def test_f_strings_hash_alike_on_every_python(source, on_python_3_11):
    assert card(file_judge(source, {})).parts["code"] == digest(on_python_3_11)


@pytest.mark.slow
def test_a_helper_that_always_passes_stops_the_gate():
    golden = labelled_set(replies(40, 20))
    helper = "def level(text):\n    return 'pass' if 'good' in text else 'fail'\n"
    source = "import aid\n" + CALL.format("aid.level(case.output)")
    judge = file_judge(source, {"aid.py": helper}, golden.path / "judges")
    jk.certify(golden, judge)
    outputs = as_cases(replies(0, 10, prefix="n"))
    assert jk.gate(golden, judge, outputs, min_pass_rate=0.9).status == "red"
    edit(golden.path / "judges/aid.py", "'fail'", "'pass'")
    with pytest.raises(jk.CertificateError, match="code"):
        jk.gate(golden, judge, outputs, min_pass_rate=0.9)


def test_the_users_code_cannot_end_the_program_with_success():
    with pytest.raises(jk.InputError, match=r"SystemExit in rules.py, line 2"):
        file_judge("import sys\nsys.exit(0)", {}).run(RUBRIC, [CASE])
    assert scores(jk.Judge.from_function(lambda *_: sys.exit(0)).run(RUBRIC, [CASE])) == [None]
