"""Conversations and cited passages, held in a case's ordinary text fields.

A `Transcript` and `Passages` are strings, the very text that a judge reads, which also keep their
parts. So hashes, prompts, caches and tables treat them as any text, and only code that needs the
parts asks for them. In a case or a verdict that is a conversation:

- `input` is a `Transcript` of every turn. One turn has `is_output`, and its words are in `output`,
  which is plain text: the last reply. In a pair, `output_b` is the other wording of that turn.
- Where a pair's sides differ in more than one reply, `input` is only their common history, and
  `output` and `output_b` are a `Transcript` each, numbered on from it.
- `context` may be `Passages`, in plain cases too. `context.passages` lists them.

`judged.py` reads these from the `texts` of a case or a verdict:

- `turns_of(texts, side)`: the whole conversation with `output` or `output_b` in its place, or ()
  for a plain case. Turn number n is at index n - 1. Also `case.turns` and `verdict.turns`.
- `shared_turns(texts)`: how many of those turns come before a pair's sides part.
- `judged_turns(texts, criterion.judges, side)`: the numbers of the turns that are judged.

`judging.evidence.locate(quote, texts)` gives a quote's `Place`, or None: `field`, `turn` (its
number), `call` (the number of the call whose arguments hold it), `passage` (its index), and
`start` and `end` within that turn's text, those arguments, that passage or the plain field.
For a claim's support, add `as_support=True`. `stored.py` says how the parts are kept in a file.
"""
