"""What all sources and readers share: items, changes, errors, amounts, text matching and the line diff. No I/O."""
