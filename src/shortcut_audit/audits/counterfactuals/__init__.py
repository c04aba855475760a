"""How good generated images are, by the measures of Melistas et al. (NeurIPS 2024)."""
