import pytest
from hypothesis import given
from hypothesis import strategies as st

import judgekit as jk
from judgekit.cases import word_count
from tests.support import PAIRWISE, PASS_FAIL, make_set

HEAD = '[criteria.quality]\ndefinition = "It is right."\n'
TEN = "".join(f'"{n}" = "Step {n}."\n' for n in range(1, 11))


@pytest.mark.parametrize(
    ("rubric", "message"),
    [
        (f"{HEAD}[criteria.quality.levels]\n{TEN}", "quality: has 10 level.*6 from a 7"),
        (f'{HEAD}scale = "1-10"', "bare scale"),
        (f"{HEAD}levels = [0, 1, 2]", "bare scale"),
        (f'{HEAD}levels = {{only = "One."}}', "has 1 level"),
        (PASS_FAIL.replace("It is wrong.", " "), "'fail' is undefined"),
        (PASS_FAIL.replace("The reply is right.", ""), "no definition"),
        (PASS_FAIL + 'Pass = "Again."', "differ only in letter case"),
        (PASS_FAIL.replace('pass = "pass"', 'pass = "pas"'), "Did you mean 'pass'"),
        (PASS_FAIL.replace('pass = "pass"', 'pass = "fail"'), "nothing could fail"),
        (PAIRWISE + 'levels = {x = "X.", y = "Y."}', "always a, tie and b"),
        ('mode = "Pairwise"' + PASS_FAIL, "always a, tie and b"),
        (PASS_FAIL + 'excludes = "Greetings."', "`excludes = …` stands among.*above their heading"),
        (PASS_FAIL + 'owner = "Ana"', "`owner = …` stands among.*top of the file"),
        (f'{HEAD}[criteria.quality.levels]\n0 = "No."\n1 = "Yes."\npass = 1', "`pass = …` stands"),
        (PASS_FAIL + "[bars]\nmin_kapa = 0.8", "bars.min_kapa: not a known key"),
        (PASS_FAIL + "[bars]\nmin_cases = 19", "bars.min_cases.*20"),
        ("criteria = [", "not valid TOML"),
    ],
)
def test_a_bad_rubric_is_refused_with_the_reason(rubric, message):
    with pytest.raises(jk.InputError, match=f"golden.toml: .*{message}"):
        make_set([], rubric=rubric)


def test_a_mode_is_read_in_any_letter_case():
    rubric = make_set([], rubric=PAIRWISE.replace("pairwise", " Pairwise")).rubric
    assert (rubric.mode, list(rubric["quality"].levels)) == ("pairwise", ["a", "tie", "b"])


@pytest.mark.parametrize(
    "levels", [("excludes", "includes"), ("fail", "weak", "pass"), ("Excludes", "some", "all")]
)
def test_a_level_may_share_its_name_with_a_key(levels):
    assert tuple(criterion(*levels).levels) == levels


def criterion(*levels, **fields):
    return jk.Criterion(name="c", definition="D.", levels=dict.fromkeys(levels, "M."), **fields)


def test_levels_are_found_as_people_type_them():
    words, numbers = criterion("not_grounded", "grounded"), criterion("-1", "1", "2", pass_level=1)
    assert [words.find_level(x) for x in (" Not Grounded", "GROUNDED", "ungrounded")] == [
        "not_grounded",
        "grounded",
        None,
    ]
    assert [numbers.find_level(x) for x in (2.0, "2,0", "-1", 1.5, True)] == [
        "2",
        "2",
        "-1",
        None,
        None,
    ]
    assert numbers.passing == ("1", "2")


@given(st.text() | st.floats() | st.integers())
def test_no_value_is_found_as_an_undeclared_level(value):
    assert criterion("0", "1", "no_idea").find_level(value) in (None, "0", "1", "no_idea")


def test_stored_hashes_never_change():
    """Labels and certificates hold these. They are SHA-256 of a JSON list, cut to 16 digits."""
    assert criterion("no", "yes").digest == "a68eecf4b984474b"
    assert jk.Case(id="x", input="Q", output="Ä", tags=["t"]).digest == "9170b71a14feaa7a"
    assert criterion("no", "yes", allow_empty=True).digest == "a68eecf4b984474b"


@pytest.mark.parametrize(
    ("sentence", "words"),
    [
        ("วันนี้อากาศดีมากเราไปเที่ยวทะเลกัน", 9),
        ("ມື້ນີ້ອາກາດດີຫຼາຍ", 5),
        ("ថ្ងៃនេះអាកាសធាតុល្អណាស់", 5),
        ("ဒီနေ့ရာသီဥတုကောင်းတယ်", 5),
        ("आज मौसम अच्छा है", 4),
    ],
)
def test_words_are_counted_in_scripts_without_spaces_too(sentence, words):
    assert word_count(sentence) == pytest.approx(words, abs=1)
    assert word_count(f"{sentence} " * 10) == 10 * word_count(sentence)
