"""Are a classifier's explanations meaningful, or adversarial?"""
