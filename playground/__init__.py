"""A local Watchgate demo: a Slack stand-in (`slack/`), a chat page for it (`chat.py`) and a sample shop (`shop.py`)."""
