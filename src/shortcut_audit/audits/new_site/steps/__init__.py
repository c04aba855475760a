"""The steps that this audit's rules call. Only they read and write its files."""
