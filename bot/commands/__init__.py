"""Slash commands, from the inbox to their handlers."""
