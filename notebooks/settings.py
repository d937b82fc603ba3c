"""What the notebooks work on. Change it here, save, and run a notebook again from the top."""

from pathlib import Path

import judgekit as jk

# Your set's folder, such as "golden/replies". While this is empty, the notebooks show examples.
my_set = ""

# Your outputs, such as "outputs.csv": CSV, xlsx, JSON Lines or another tool's export.
outputs = ""
# Where their fields are, such as {"input": "question", "context": "sources", "output": "reply"}.
# Others are reference, output_b, messages, id, group and tags. The judge sees no other column.
columns = {}

# The judge is the file SET/judges/NAME.toml.
judge_name = "embedded"
# Its model, such as "openai/gpt-5.4-2026-03-05", and for a server of your own its address, such as
# "http://localhost:8000/v1". The file is written to match. While both are empty, it stays as it
# is, and "embedded" is a small model that runs on this machine.
model = ""
base_url = ""
# For a judge that has already run in another tool, whose model is "outside/MODEL": each
# criterion's column or metric in your outputs, such as {"helpfulness": "score"}.
scores = {}

# Whose labels you give.
rater = "first"

# Nothing below needs changing.
_KNOWN = {"my_set", "outputs", "columns", "judge_name", "model", "base_url", "scores", "rater"}
if _unknown := {name for name in dir() if name[0] != "_"} - _KNOWN - {"Path", "jk"}:
    raise jk.InputError(f"settings.py has no setting {min(_unknown)}. Use: {sorted(_KNOWN)}.")

if outputs and not my_set:
    raise jk.InputError(f"settings.py: name a set in my_set, to go with {outputs}.")
if my_set:
    set_path = Path("..", my_set)  # Notebooks run one folder below the workspace.
else:
    set_path = jk.example("support-replies")
    outputs, columns = set_path / "new-outputs.jsonl", {}


def open_judge(folder: Path = set_path) -> jk.Judge:
    """The judge of these settings, in a set's folder."""
    if model:
        return jk.new_judge(folder, judge_name, model=model, base_url=base_url or None, update=True)
    if base_url:
        raise jk.InputError(f"settings.py: name the model that {base_url} serves.")
    if judge_name == "embedded" and not (folder / "judges/embedded.toml").exists():
        return jk.new_judge(folder, judge_name)
    return jk.Judge.open(judge_name, within=folder)
