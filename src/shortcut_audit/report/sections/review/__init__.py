"""The page for a review board, and the evidence behind its verdicts."""
