"""What all sources and readers share: items, changes, errors, matching and the line diff. No I/O."""
