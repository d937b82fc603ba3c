import base64
import re
from itertools import combinations
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest
from matplotlib import cbook
from matplotlib.figure import Figure

import judgekit as jk
from tests.judges import calibrated, labelled_set, replies, wrong_on
from tests.support import PAIRWISE, make_set
from tests.views.awkward import LEVELS, TAGS, awkward_calibration

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")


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


@pytest.fixture
def awkward():
    yield awkward_calibration()
    plt.close("all")


def title(ax):
    return ax.get_title(loc="left").replace("\n", "")


@pytest.mark.slow
def test_without_a_criterion_every_one_is_drawn_and_the_first_returned(awkward):
    for plot in (jk.plot_confusion, jk.plot_length, jk.plot_tags, jk.plot_biases, jk.plot_history):
        subject = awkward.golden if plot is jk.plot_history else awkward
        ax = plot(subject)
        assert (list(map(title, ax.figure.axes)), ax.figure.axes[0]) == (list(LEVELS), ax)
    last = list(LEVELS)[-1]
    assert list(map(title, jk.plot_length(awkward, last).figure.axes)) == [last]


@pytest.mark.slow
def test_long_names_do_not_collide_and_a_narrow_range_has_numbers(awkward):
    name = next(iter(LEVELS))
    ax = jk.plot_length(awkward, name)
    ax.figure.draw_without_rendering()
    heading = next(
        text for text in ax.findobj(mpl.text.Text) if text.get_text().startswith(name[:9])
    )
    boxes = [each.get_window_extent() for each in (heading, ax.get_legend(), *ax.get_yticklabels())]
    assert not [pair for pair in combinations(boxes, 2) if pair[0].overlaps(pair[1])]
    assert len([x for x in ax.get_xticks() if 600 <= x <= 690]) >= 3
    assert {
        label.get_rotation() for label in jk.plot_confusion(awkward, name).get_xticklabels()
    } == {40}


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_names_in_any_script_reach_the_reader_as_text(awkward):
    report = jk.CalibrationReport(awkward)
    page = report.length()._repr_html_() + report.slices()._repr_html_()
    charts = map(base64.b64decode, re.findall(r'svg\+xml;base64,([^"]+)', page))
    words = "".join("".join(ElementTree.fromstring(svg).itertext()) for svg in charts)
    names = [*LEVELS, *list(LEVELS.values())[1], *TAGS[:5]]
    assert [name for name in names if "".join(name.split()) not in "".join(words.split())] == []


@pytest.mark.slow
def test_a_pairs_axis_does_not_overprint_and_a_title_is_not_cut(awkward):
    pairs = [{"id": n, "output": "so " * 2**n, "output_b": "ok " * 2 ** (9 - n)} for n in range(10)]
    golden = make_set(pairs, {"first": "ab" * 5}, rubric=PAIRWISE, path="golden/pairs")
    ax = jk.plot_length(calibrated(golden, jk.Judge.from_function(lambda *_: "tie", name="ties")))
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert not [pair for pair in combinations(boxes, 2) if pair[0].overlaps(pair[1])]

    ax = jk.plot_tags(awkward, next(iter(LEVELS)))
    ax.figure.draw_without_rendering()
    heading = next(
        text for text in ax.findobj(mpl.text.Text) if text.get_text() == ax.get_title("left")
    )
    assert heading.get_window_extent().x1 <= ax.figure.bbox.x1
