"""Whether the target hides samples on which better models do worse."""
