"""The user's own Python code behind a function judge: finding it, hashing it and loading it."""
