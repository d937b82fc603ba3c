"""The ways to get an answer: a chat API, the embedded model, or a Python function."""
