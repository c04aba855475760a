"""The checks that generated images must pass before any audit believes them."""
