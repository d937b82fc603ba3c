"""What the notebooks work on. Change it here, save, and run a notebook's first cell again."""

from pathlib import Path

import judgekit as jk

# Your set's folder, such as "golden/replies". While this is empty, the notebooks show examples.
my_set = ""

# Your outputs, such as "outputs.csv": CSV, xlsx, JSON Lines or another tool's export.
outputs = ""
# Where their fields are, such as {"input": "question", "context": "sources", "output": "reply"}.
# Others are reference, output_b, messages, id, group and tags. The judge sees no other column.
columns = {}

# The judge is SET/judges/NAME.toml. Notebook 2 writes that file, with this model, if there is none.
judge_name = "embedded"
model = "local/google/flan-t5-base"
# Only for a judge that runs in another tool, whose model is "outside/MODEL": each criterion's
# column or metric in your outputs, such as {"helpfulness": "score"}.
scores = {}

# Whose labels you give.
rater = "first"

if my_set:
    set_path = Path("..", my_set)  # Notebooks run one folder below the workspace.
else:
    set_path = jk.example("support-replies")
    outputs, columns = set_path / "new-outputs.jsonl", {}
