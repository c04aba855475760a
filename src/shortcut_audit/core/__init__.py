"""What every layer shares: errors, seeds, files, tables, metrics and intervals."""
