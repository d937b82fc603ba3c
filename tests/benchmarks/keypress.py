"""Time from a key press to the next case painted, in a real JupyterLab and behind a link.

Run as `python -m tests.benchmarks.keypress`. The baseline is a widget that only echoes a message:
the least that any widget which waits for its kernel can take.
"""

import json
import statistics
import tempfile
from pathlib import Path

from tests.browser import chromium, jupyterlab, link, open_link
from tests.conftest import SHARED
from tests.support import make_set, write_lines
from tests.views.conversations import conversation_set, long_run, says

SIZES = (100, 10_000)
LONG_RUN = 500
TAUBENCH = SHARED / "data/taubench/gpt-4o-airline.json"
WARM_UP, PRESSES = 5, 90
TARGET_MS = 100

ECHO = '''
import anywidget

class Echo(anywidget.AnyWidget):
    _esm = """
    export default { render({ model, el }) {
      el.innerHTML = '<p class="jk-panel" tabindex=0 data-lm-suppress-shortcuts>0</p>';
      const panel = el.firstChild;
      panel.onkeydown = () => model.send({ count: Number(panel.textContent) + 1 });
      model.on("msg:custom", ({ count }) => (panel.textContent = count));
    } };
    """

echo = Echo()
echo.on_msg(lambda widget, message, buffers: widget.send(message))
echo
'''

# A task posted from an animation frame runs once that frame has been painted.
STOPWATCH = """(panel) => {
  window.times = [];
  let pressed;
  window.addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  const stop = () => window.times.push(performance.now() - pressed);
  new MutationObserver(() => requestAnimationFrame(() => setTimeout(stop)))
    .observe(panel, { subtree: true, childList: true, characterData: true });
}"""


def milliseconds(notebook):
    notebook.widget.evaluate(STOPWATCH)
    for pressed in range(1, WARM_UP + PRESSES + 1):
        notebook.press("2")
        notebook.page.wait_for_function(f"window.times.length === {pressed}", polling=50)
    return notebook.page.evaluate("window.times")[WARM_UP:]


def nearly_labelled(folder, size):
    """A set with all but its last hundred cases labelled, so that the labels file is large too."""
    cases = [
        {"id": f"q{n}", "context": "What is known. " * 60, "output": f"Reply {n}. " * 40}
        for n in range(size)
    ]
    levels = ["pass"] * (size - 100) + [None] * 100
    return make_set(cases, {"first": levels}, path=folder / "golden" / str(size))


def labeller(lab, golden):
    return lab.run(f"jk.label({str(golden.path)!r}, rater='first')")


def conversations(lab, name, runs):
    rows = [{"messages": messages} for messages in runs]
    return labeller(lab, conversation_set(rows, path=lab.folder / "golden" / name))


def time_links(browser, folder):
    golden = nearly_labelled(folder, SIZES[-1])
    with link(folder, "label", golden.path, "--rater", "first") as address:
        report(f"Labeller by link, {SIZES[-1]:,} cases", open_link(browser, address))
    outputs = write_lines(folder / "outputs.jsonl", [case.texts for case in golden.cases])
    with link(folder, "review", outputs, "golden/reviewed") as address:
        report("Review by link", open_link(browser, address))


def report(name, notebook):
    times = milliseconds(notebook)
    notebook.page.close()
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"| {name} | {median:.0f} ms | {slow:.0f} ms | {max(times):.0f} ms |")


def main():
    print(f"Key press to paint, {PRESSES} presses each. The target is under {TARGET_MS} ms.\n")
    print("| Widget | Median | 95th percentile | Slowest |\n| --- | --- | --- | --- |")
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium() as browser,
        jupyterlab(browser, Path(folder)) as lab,
    ):
        report("Bare round trip", lab.run(ECHO, shown=".jk-panel"))
        for size in SIZES:
            report(f"Labeller, {size:,} cases", labeller(lab, nearly_labelled(lab.folder, size)))
        time_links(browser, lab.folder / "links")
        runs = [[*long_run(LONG_RUN - 1), says("assistant", f"Bye {n}")] for n in range(100)]
        long = conversations(lab, "long", runs)
        report(f"Labeller, conversations of {LONG_RUN} turns", long)
        if TAUBENCH.exists():
            runs = [run["traj"] for run in json.loads(TAUBENCH.read_text(encoding="utf-8"))]
            report("Labeller, tau-bench's agent runs", conversations(lab, "taubench", runs))
        else:
            print(f"\nThe agent runs were not timed: there is no {TAUBENCH}.")


if __name__ == "__main__":
    main()
