"""The report's section on planted markers."""
