"""One small script a rule: read inputs, call the library, write outputs."""
