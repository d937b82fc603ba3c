"""Running a judge. This package receives cases and never labels, so it is blind by construction."""
