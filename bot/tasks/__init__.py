"""The bot's side of tasks.

`contract_parser` turns lines of text into a contract, which waits in `drafts` until it is started. `state` writes the
task's row, `views` renders it, and `delivery` posts it. `budgets` and `listing` support the `/task` commands.
"""
