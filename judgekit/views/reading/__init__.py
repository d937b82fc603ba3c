"""A case's texts and turns as escaped HTML, the same in the widgets and the reports."""
