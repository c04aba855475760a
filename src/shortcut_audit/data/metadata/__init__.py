"""From the tables people keep to one row a sample."""
