"""Turns the tables that people keep into one row per sample."""
