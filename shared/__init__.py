"""Code that at least two of Watchgate's processes use."""
