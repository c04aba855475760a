"""What a shift does to each model, as forecast and in fact."""
