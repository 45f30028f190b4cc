"""The base classes that an integration implements, in the order in which to read them:

    integration.py   the integration itself: its name, source syntax and parts
    connection.py    its settings in watchgate.toml
    reader.py        polling a source for changes
    action.py        what can be proposed and approved
    webhook.py       verifying the service's webhooks

The base class for carrying out an action is in `shared/action_handler.py`.
docs/contributing/adding-an-integration.md has a complete example.
"""
