"""May this model go to another hospital? Subgroups, reliance and sensitivity, against limits."""
