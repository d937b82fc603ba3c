import pytest

import judgekit as jk
from judgekit.judging.evidence import locate
from tests.judging.support import PAIRS, judged, said
from tests.provider import prompt_of

CASE = jk.Case(
    id="1",
    context="The café opens at 9. It shuts on Mondays.",
    output="It’s  open at 9 –\nsee the “Café” page.",
)


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ("open at 9", True),
        ("IT'S OPEN at 9 - see", True),
        ('the "cafe\u0301" page', True),
        ('"...see the..."', True),
        (["open at 9", "page"], True),
        (["open at 9", "on Sundays"], False),
        (["page"] * 501, False),
        ("open at 10", False),
        ("shuts on Mondays", False),
        ('""', False),
        ("", False),
        (None, False),
        (9, False),
    ],
)
def test_a_quote_is_checked_against_the_output_and_the_score_is_kept(quote, found):
    verdict, _ = judged(said("pass", quote=quote), CASE)
    assert (verdict.score, verdict.quote_found) == ("pass", found)


@pytest.mark.parametrize(("quote", "found"), [("", None), ("Sorry.", False)])
def test_an_empty_output_needs_no_quote_but_allows_no_invented_one(quote, found):
    verdict, _ = judged(said("fail", quote=quote), jk.Case(id="1", output=""))
    assert verdict.quote_found is found


@pytest.mark.parametrize(("quote", "found"), [("two", True), ("one two", False)])
def test_a_pairs_quote_comes_from_either_side_but_not_across_them(quote, found):
    verdict, _ = judged(
        said("tie", quote=quote), jk.Case(id=1, output="one", output_b="two"), PAIRS
    )
    assert verdict.quote_found is found


def test_without_evidence_none_is_asked_for_or_checked():
    verdict, server = judged(said("pass", quote="invented"), evidence="none")
    assert (verdict.quote, verdict.quote_found) == (None, None)
    assert "quote" not in str(server.requests)


@pytest.mark.parametrize(
    ("support", "unsupported", "found"),
    [("shuts on mondays", 0, True), ("", 1, True), ("see the “Café” page", 1, False)],
)
def test_each_claims_support_is_checked_against_the_context(support, unsupported, found):
    claims = [{"claim": "Opens at 9", "support": "opens at 9"}, {"claim": "X", "support": support}]
    verdict, server = judged(said("pass", claims=claims), CASE, evidence="claims")
    assert [claim.found for claim in verdict.claims] == [True, not unsupported]
    assert (verdict.unsupported_claims, verdict.quote_found) == (unsupported, found)
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert list(schema["properties"]) == ["explanation", "claims", "score"]
    assert '"support"' in prompt_of(server.requests[0])


def test_missing_claims_are_flagged():
    verdict, _ = judged("pass", CASE, evidence="claims")
    assert (verdict.score, verdict.claims, verdict.quote_found) == ("pass", None, False)


@pytest.mark.parametrize(
    ("quote", "text", "marked"),
    [
        ("it's open", CASE.output, "It’s  open"),
        ("strasse 5", "Die Straße 5, links", "Straße 5"),
        ("final", "the ﬁnal word", "ﬁnal"),
        ("closed", CASE.output, None),
        (" ", CASE.output, None),
    ],
)
def test_a_quote_is_located_in_the_text_as_written(quote, text, marked):
    place = locate(quote, {"output": text})
    assert (place and text[place.start : place.end]) == marked
