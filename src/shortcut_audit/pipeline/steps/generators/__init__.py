"""Steps that train generators and generate counterfactuals."""
