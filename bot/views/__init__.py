"""How things look in Slack. No I/O."""
