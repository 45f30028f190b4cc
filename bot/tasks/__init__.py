"""Tasks in Slack: their contracts, stored state, and messages."""
