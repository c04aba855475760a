"""The marker-injection benchmark (RWR-Gap)."""
