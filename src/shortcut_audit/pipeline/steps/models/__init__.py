"""Steps that fetch, import or train a classifier."""
