"""Rounding hides no miss, and a printed command can be pasted."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit import advice
from judgekit.display import Text, number, percent, to_markdown


@pytest.mark.parametrize(
    ("estimate", "shown"),
    [
        ((0.8, 0.627, 0.905), "80% (63% to 90%)"),
        ((1, 0.93, 1), "100% (93% to 100%)"),
        ((0.998, 0.9961, 0.9999), "99.8% (99.6% to 100%)"),
        ((0.002, 0.0001, 0.004), "0.2% (0% to 0.4%)"),
    ],
)
def test_a_share_reads_as_all_or_none_only_if_it_is(estimate, shown):
    assert percent(estimate) == shown


def test_kappa_reads_as_perfect_only_if_it_is():
    assert number((0.997, 0.98, 0.9999)) == "0.997 (0.98 to 1.00)"


@given(st.integers(0, 100_000), st.integers(0, 100))
def test_a_share_is_shown_on_its_own_side_of_the_bar(passed, bar):
    shown = float(percent((passed / 100_000, 0, 1), bar / 100).split("%")[0])
    assert (shown < bar, shown > bar) == (passed < bar * 1000, passed > bar * 1000)
    assert (shown in (0, 100)) == (passed in (0, 100_000))


def test_in_markdown_a_command_is_code_and_other_text_is_literal():
    written = to_markdown([Text("`<b>` @a_b: run `judgekit label my_set`.")])
    assert written == "\\`\\<b\\>\\` @\u200ba\\_b: run `judgekit label my_set`."


@given(st.text(st.characters(exclude_characters="`\0"), min_size=1))
def test_a_name_in_a_printed_command_stays_one_word(name):
    with advice.in_terminal():
        command = advice.step("label", name, rater=name).strip("`")
    assert shlex.split(command) == ["judgekit", "label", name, "--rater", name]
