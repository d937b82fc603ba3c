import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

import delivery_times


def judge(case, criterion):
    return delivery_times.check(case)
