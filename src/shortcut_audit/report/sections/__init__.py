"""The sections that belong to no audit."""
