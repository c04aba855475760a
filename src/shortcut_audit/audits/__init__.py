"""Each audit has its own folder. `registry` names the audits, and says what a folder holds."""
