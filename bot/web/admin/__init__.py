"""The read-only admin pages at `/admin`."""
