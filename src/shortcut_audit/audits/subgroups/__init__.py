"""The subgroups of the test images, and a model's performance in each. Audits share them."""
