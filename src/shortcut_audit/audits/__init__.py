"""Each audit lies whole in its folder. `registry` names them, and says what a folder holds."""
