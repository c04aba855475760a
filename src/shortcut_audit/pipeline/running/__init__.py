"""What surrounds a step: its arguments, locks, GPU and checksums."""
