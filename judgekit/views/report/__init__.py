"""Reports: the sections that a report notebook shows, and running that notebook into HTML."""
