"""Models from the Hugging Face hub, or from a folder laid out like it."""
