"""The handlers of the slash commands.

A command waits in the `inbox` until `router` calls its handler with a `context`. The `/watch` handlers are in `create`,
`edit`, `manage`, `show`, `digest`, `llm` and `approvals`, and share `validation` and `notify`. `/task` has its own
router in `tasks`.
"""
