"""Tasks in Slack: drafting a contract, the task's message and thread, and steering it."""
