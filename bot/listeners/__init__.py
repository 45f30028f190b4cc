"""Bolt listeners for slash commands, buttons, forms and events.

`app` builds the Bolt app and registers the listeners of `cards`, `channels` and `tasks`. Most of them store a command
in the inbox, and `dispatch` later passes it to its handler. `home` publishes the Home tab.
"""
