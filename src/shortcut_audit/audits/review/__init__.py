"""May this model go to another hospital? Its rates by subgroup and under edits, against limits."""
