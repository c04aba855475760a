"""Steps that train generators and draw counterfactuals."""
