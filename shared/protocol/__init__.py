"""The gate's API: its requests, its responses and its client."""
