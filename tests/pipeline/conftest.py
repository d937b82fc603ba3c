import shutil
from contextlib import chdir

import pytest

import judgekit as jk
from tests.pipeline.releases import SET, new_set, outputs, release


def calibrated_once(rows, grade):
    """Two fixtures: one calibrates `rule` on the rows, and the other gives each test a copy."""

    @pytest.fixture(scope="session")
    def original(tmp_path_factory):
        with chdir(folder := tmp_path_factory.mktemp(grade)):
            assert jk.certify(*new_set(rows), progress=False)["quality"].grade.name == grade
        return folder / "golden"

    @pytest.fixture
    def copy(request):
        shutil.copytree(request.getfixturevalue(f"{grade}_original"), "golden")
        return jk.GoldenSet.open(SET), jk.Judge.open("rule", within=SET)

    return original, copy


gate_original, sound = calibrated_once(outputs("Labelled", 60, 40), "gate")
# It passes 10 of the 40 bad cases, and fails 10 of the 40 good ones: a kappa of 0.5.
trends_original, rough = calibrated_once(
    release("Labelled", [1] * 40 + [0] * 40, [0] * 10 + [1] * 40 + [0] * 30), "trends"
)
