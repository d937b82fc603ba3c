import matplotlib as mpl
import pytest
from matplotlib import cbook
from matplotlib.figure import Figure

import judgekit as jk
from tests.judges import calibrated, labelled_set, replies, wrong_on
from tests.support import make_set


@pytest.fixture
def calibration():
    cases = replies(6, 4, tags=["$\\bad{ and $"])
    cases[0]["output"] += " It has four more."
    return calibrated(labelled_set(cases), wrong_on(cases, {"c0", "c1", "c9"}))


@pytest.mark.parametrize("plot", ["confusion", "length", "tags", "biases", "history"])
def test_a_plot_draws_on_the_given_axes_and_leaves_the_settings_alone(calibration, plot):
    ax, before = Figure().subplots(), dict(mpl.rcParams)
    subject = calibration.golden if plot == "history" else calibration
    assert getattr(jk, f"plot_{plot}")(subject, ax=ax) is ax
    ax.figure.savefig("plot.png")
    assert (ax.get_title(loc="left"), dict(mpl.rcParams)) == ("quality", before)


@pytest.mark.parametrize("plot", ["confusion", "length"])
def test_a_level_with_dollar_signs_is_no_formula(plot):
    levels = ["$^ or less$", "$5^ to ^$10"]
    rubric = '[criteria.quality]\ndefinition = "The price."\n[criteria.quality.levels]\n'
    rubric += f"'{levels[0]}' = 'It is low.'\n'{levels[1]}' = 'It is high.'\n"
    golden = make_set(replies(1, 1), {"first": levels}, rubric=rubric)
    judge = jk.Judge.from_function(lambda *_: levels[0], name="low")
    ax = getattr(jk, f"plot_{plot}")(calibrated(golden, judge), ax=Figure().subplots())
    ax.figure.savefig("plot.png")
    assert [cbook.is_math_text(label.get_text()) for label in ax.get_yticklabels()] == [False] * 2


def test_the_heatmap_has_labels_in_rows_and_the_judge_in_columns(calibration):
    ax = jk.plot_confusion(calibration, ax=Figure().subplots())
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells == {(0.5, 0.5): "3", (1.5, 0.5): "1", (0.5, 1.5): "2", (1.5, 1.5): "4"}


def test_length_shows_labels_and_judge_against_word_count(calibration):
    ax = jk.plot_length(calibration, ax=Figure().subplots())
    for points, passes in zip(ax.collections, (6, 5), strict=True):
        words, levels = points.get_offsets().T
        assert (sorted(words.round()), levels.round().sum()) == ([4] * 9 + [8], passes)
