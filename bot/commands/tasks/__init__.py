"""The `/task` command."""
