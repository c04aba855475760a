"""OODSelect (Salaudeen et al., 2025): target subsets on which better models do worse."""
