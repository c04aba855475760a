"""The Study: the shared settings, with a section for each audit of the registry."""
