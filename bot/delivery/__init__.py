"""Sending queued messages to Slack, to the readers who may see them."""
