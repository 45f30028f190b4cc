"""One folder for each outside service.

Core code reaches them through `shared/registry.py`, except that `worker/notion_queue/` imports Notion's directly.

Each folder uses the same file names, and has only those that it needs:

    __init__.py   its `Integration`: title, source syntax, and where the other parts are    every process
    config.py     its connection in watchgate.toml                                          every process
    actions.py    the actions that can be proposed through it                               every process
    webhook.py    verifying its webhooks                                                    bot
    client        talking to the service                                                    worker, executor, doctor
    reader        polling it for changes                                                    worker
    writer.py     carrying out approved actions                                             executor
    probe.py      testing its credentials                                                   doctor
"""
