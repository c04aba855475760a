"""The HTML report, built from tables and stored example images alone."""
