"""Bolt's listeners for commands, buttons, forms and events."""
