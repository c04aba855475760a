"""The subgroups of the test images and a model's performance in each, which several audits share."""
