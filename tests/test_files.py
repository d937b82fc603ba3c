"""What can happen to any file: an unfinished merge, half a character, a full disk."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import judgekit as jk
from judgekit.errors import MergeConflictError
from judgekit.files import parse_json, read_toml
from tests.judges import honest, labelled_set, replies, scripted, write_judge
from tests.provider import serve
from tests.support import PASS_FAIL, make_set, write_lines

HALF = "cut \ud83d"


def conflict(line, end="\n"):
    return end.join(["<<<<<<< HEAD", line, "=======", line, ">>>>>>> theirs"])


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("golden.toml", 1),
        ("golden.toml", 3),
        ("cases.jsonl", 2),
        ("labels/first.jsonl", 3),
        ("judges/chat.toml", 2),
        ("certificates/chat.json", 2),
    ],
)
def test_conflict_markers_are_called_a_merge_conflict(name, line, end):
    with serve(honest) as server:
        golden = labelled_set(replies(2, 1))
        jk.certify(golden, write_judge(golden, server))
    path = golden.path / name
    lines = path.read_text(encoding="utf-8").splitlines()
    lines[line - 1] = conflict(lines[line - 1], end)
    path.write_bytes((end.join(lines) + end).encode())

    def read_everything():
        opened = jk.GoldenSet.open(golden.path)
        opened.consensus()
        jk.check_certificate(opened, jk.Judge.open("chat", within=opened.path))

    with pytest.raises(MergeConflictError, match=rf"{path.name}, line {line}: .*merge.*git add"):
        read_everything()


def test_a_conflict_inside_a_long_toml_text_is_not_taken_for_wording():
    path = Path("t.toml")
    path.write_text(f'text = """\nTitle\n=======\n{conflict("Be kind.")}\n"""')
    with pytest.raises(MergeConflictError, match="line 4"):
        read_toml(path)
    path.write_text(path.read_text().replace("\n<", "\n\\u003c"))
    assert read_toml(path) == {"text": f"Title\n=======\n{conflict('Be kind.')}\n"}
    path.write_text(path.read_text() + "\nkey")
    with pytest.raises(jk.InputError, match="not valid TOML"):
        read_toml(path)


def test_a_case_may_be_about_a_merge_conflict():
    assert make_set([{"id": "a", "output": conflict("x")}]).case("a").output == conflict("x")


@given(st.lists(st.sampled_from(["\\", "ud83d", "\ud83d", "\ude00", "😀", "a"])).map("".join))
@example("\\ud83d\ude00")
def test_only_half_characters_are_replaced_in_json(text):
    whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert parse_json(json.dumps(text), Path()) == whole


def test_half_a_character_in_any_field_by_any_route_is_replaced():
    def row(text):
        fields = dict.fromkeys(jk.Case.model_fields.keys() - {"output_b", "error"}, text)
        return fields | {"tags": [text], "context": {"a": text}, "other": [{text: text}]}

    expected = jk.Case(**row("cut \ufffd"))
    sources = [write_lines("t.jsonl", [row(HALF)]), pd.DataFrame([row(HALF)], dtype=object)]
    for number, source in enumerate(sources):
        assert jk.import_cases(source, f"golden/set{number}", keep=["other"]).golden.cases == [
            expected
        ]
    golden = make_set([row(HALF)])
    assert golden.cases == [expected]
    run = scripted({}).run(golden.rubric, [jk.Case(**row(HALF))])
    assert jk.Run.load(run.save("verdicts.jsonl")).verdicts[0].tags == expected.tags


def test_a_note_that_cannot_be_stored_is_refused_and_harms_no_label():
    golden = make_set([{"id": "a", "output": "x"}], {"first": ["pass"]}, rubric=PASS_FAIL)
    with pytest.raises(jk.InputError, match=r"first\.jsonl: a value cannot be stored"):
        golden.add_label("a", "quality", "fail", rater="first", note=HALF)
    assert golden.labels("first")["a", "quality"].level == "pass"


ON_A_FULL_DISK = """
import resource
import judgekit as jk
from judgekit.tables.table import write_table

golden = jk.GoldenSet.open("golden/replies")
for room in (200, 3000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    for write in (
        lambda: jk.write_sheet(golden, "t.xlsx", rater="first"),
        lambda: write_table("t.xlsx", ["text"], [["x"]]),
        lambda: write_table("t.xlsx", ["text"], [["x" * 100]] * 500),
    ):
        try:
            write()
        except jk.InputError as error:
            print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot limit a file's size")
def test_a_workbook_on_a_full_disk_gives_one_message_and_leaves_nothing():
    make_set(replies(40, 20))
    command = [sys.executable, "-B", "-c", ON_A_FULL_DISK]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines() == ["t.xlsx: cannot be written: File too large."] * 6
    assert [path.name for path in Path().iterdir()] == ["golden"]


@pytest.mark.parametrize("last_end", [b"\r", b""])
def test_labels_with_bare_carriage_returns_are_read_and_none_is_set_aside(last_end):
    golden = make_set(replies(3, 0), {"first": ["pass", "fail", None]}, rubric=PASS_FAIL)
    path = golden.labels_file("first")
    path.write_bytes(saved := b"\r".join(path.read_bytes().splitlines()) + last_end)
    assert len(golden.reload().labels("first")) == 2
    golden.add_label("c2", "quality", "pass", rater="first")
    levels = [label.level for label in golden.reload().labels("first").values()]
    assert levels == ["pass", "fail", "pass"]
    assert path.read_bytes().startswith(saved) and not path.with_suffix(".torn").exists()
