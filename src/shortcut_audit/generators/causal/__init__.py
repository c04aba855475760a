"""The structural causal model over the attributes."""
