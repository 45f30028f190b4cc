"""The bot's HTTP server: health, metrics, webhooks and the admin pages."""
