"""The bot's connection to Slack: events, the Web API, and rate limits."""
