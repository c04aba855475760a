"""OODSelect's files: zoos, selections, and the prediction CSVs of its authors."""
