"""Through the users' steps, a faulty judge seldom earns `gate`, and a sound one mostly does."""

import pytest

from tests.calibration.teams import BIASED, SOUND, WEAK

pytestmark = pytest.mark.slow


def earned(teams, seeds):
    """Each team has seeds of its own."""
    outcomes = [
        team(5000 + 100 * place + seed)
        for place, team in enumerate(teams.values())
        for seed in range(seeds)
    ]
    return sum(outcomes) / len(outcomes)


def test_a_sound_judge_is_not_sunk_by_probes_or_by_earlier_tries():
    assert earned(SOUND, 12) >= 0.7


def test_a_planted_bias_is_seldom_certified():
    assert earned(BIASED, 12) <= 0.05


def test_neither_edits_nor_hidden_mistakes_certify_a_weak_judge():
    assert earned(WEAK, 6) <= 0.1
