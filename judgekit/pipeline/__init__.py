"""A certified judge at work: the gate, rates, baselines, spot checks and lint."""
