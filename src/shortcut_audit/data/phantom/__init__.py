"""A seeded simulator of chest-radiograph-like images. Everything it makes is synthetic."""
