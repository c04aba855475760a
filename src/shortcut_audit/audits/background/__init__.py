"""Asks whether a model decides by the lesion, or by what lies around it."""
