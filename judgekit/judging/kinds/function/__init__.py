"""A Python function as a judge: finding its code, hashing it, loading it and calling it."""
