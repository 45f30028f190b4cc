"""Delivers queued messages to Slack, and only to readers who may see them.

`outbox` (alerts, notices and cards) and `replies` (messages to one person) lease queued rows, and `attempts` stores
each result. `quiet_hours` may hold an alert back. Before a message is posted, `routing` checks its channel's readers
with `audiences` and `privacy`, and follows a changed channel id with `channel_ids`.
"""
