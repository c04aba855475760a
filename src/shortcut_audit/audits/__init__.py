"""Audits compare prediction tables and return summaries."""
