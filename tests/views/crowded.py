"""A set that needs all the room there is: five wordy criteria, long texts and four raters."""

from tests.support import make_set

CRITERIA = (
    "factual_consistency_with_source",
    "completeness",
    "tone",
    "policy_compliance",
    "clarity",
)
LEVELS = ("very poor", "below average", "acceptable", "excellent")
RATERS = ("first", "second", "third", "fourth")

_SENTENCE = "The parcel left the depot on Monday, and the refund of $12 follows within five days. "
_WORDING = """
definition = '''Read the whole reply, and decide how far it gives the customer what was asked \
for, in terms that a newcomer could act on, without a claim that the ticket, the account or the \
policy does not back. Count a hedge as a claim.'''
excludes = "Greetings, apologies, spelling, and whatever one of the other criteria covers."
pass = "acceptable"
"""
_MEANING = (
    "The reply is at this level if most of what it says is so, and no part of it is far worse."
)


def crowded_set():
    levels = "".join(f'"{level}" = "{_MEANING}"\n' for level in LEVELS)
    rubric = "".join(
        f"[criteria.{name}]{_WORDING}[criteria.{name}.levels]\n{levels}" for name in CRITERIA
    )
    texts = {"input": _SENTENCE * 4, "context": _SENTENCE * 40}
    cases = [{"id": f"q{n}", "output": f"Reply {n}. {_SENTENCE * 25}"} | texts for n in range(4)]
    golden = make_set(cases, rubric=rubric)
    for number, case in enumerate(golden.cases):
        for name in CRITERIA:
            for rank, rater in enumerate(RATERS):
                level = LEVELS[min(rank, number)]
                golden.add_label(case.id, name, level, rater=rater, note=_SENTENCE * rank)
    return golden
