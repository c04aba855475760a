"""Forecasts of what a shift does to a model, and how far they can be trusted."""
