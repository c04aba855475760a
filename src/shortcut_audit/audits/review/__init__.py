"""May this model go to another hospital? Checks its rates by subgroup and under edits."""
