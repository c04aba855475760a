"""The tables and figures of this audit's section."""
