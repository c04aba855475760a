"""The steps that this audit's rules call. Only the steps read and write the audit's files."""
