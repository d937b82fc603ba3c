"""The JupyterLab widgets. Python decides what shows and saves it; static/ draws it."""
