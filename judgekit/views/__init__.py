"""What people look at: plots, widgets and reports."""
