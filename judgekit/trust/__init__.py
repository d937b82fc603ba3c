"""May we trust this judge? Calibration, certificate, gate, spot checks and lint."""
