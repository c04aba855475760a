"""A model and its images as they are in the caller's memory, for `audit`."""
