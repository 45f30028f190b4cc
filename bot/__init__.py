"""The bot process, which handles all communication with Slack.

Input passes through `listeners`, `commands` and `grammar`. Output passes through `delivery`, `views` and `slack`.
`main` starts both, along with `digests`, `watchdog` and `web`.
"""
