"""Renders messages, forms and the Home tab as Slack blocks. No I/O."""
