"""A toy audit: does the model's score go with an image's brightness?"""
