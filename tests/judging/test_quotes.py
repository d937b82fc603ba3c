"""A judge may leave out Markdown marks, and nothing else."""

import pytest

from judgekit.judging.evidence import locate, occurs

TEXT = """\
## Your *new* trip
1. **Flight:** HAT_170 costs __$1,250__, see [the terms](https://example.com/t).
2. Run `make all`, then 2*3 and 4 * 5 \\* twice.
- first
- second
> A note on _speed_.

| Seat | Price |
| --- | --- |
| 4A | **30** |
"""


@pytest.mark.parametrize(
    ("quote", "marked"),
    [
        ("Your new trip", "Your *new* trip"),
        ("Flight: HAT_170 costs $1,250", "Flight:** HAT_170 costs __$1,250"),
        ("trip 1. Flight:", "trip\n1. **Flight:"),
        ("see the terms.", "see [the terms](https://example.com/t)."),
        ("Run make all, then 2*3", "Run `make all`, then 2*3"),
        ("first second A note on speed.", "first\n- second\n> A note on _speed_."),
        ("Seat Price 4A 30", "Seat | Price |\n| --- | --- |\n| 4A | **30"),
        ("**Your new trip**", "Your *new* trip"),
    ],
)
def test_a_quote_without_its_marks_is_found(quote, marked):
    place = locate(quote, {"output": TEXT})
    assert occurs(quote, TEXT) and TEXT[place.start : place.end] == marked


@pytest.mark.parametrize("quote", ["then 23", "and 45", "HAT170", "Your old trip", "***", "| | |"])
def test_other_changes_are_still_caught(quote):
    assert not occurs(quote, TEXT) and locate(quote, {"output": TEXT}) is None


@pytest.mark.parametrize("mark", ["*", "_", "[", "](", "- ", " ", "|", ">", "1. ", "\n", "[a]("])
def test_a_long_run_of_marks_is_searched(mark):
    assert occurs("the end", mark * 20_000 + "x the **end**")


@pytest.mark.parametrize("marks", ["...", "…", '"'])
def test_marks_alone_are_evidence_only_of_a_text_that_has_nothing_else(marks):
    assert not occurs(marks, 'Well... he said "pass" to me…')
    assert occurs(marks, marks)
