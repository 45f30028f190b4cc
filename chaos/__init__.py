"""Runs Watchgate's real processes under injected faults. docs/contributing/testing.md describes the method.

`rig` starts an installation and `users` simulates the people in Slack. `kills`, `storm` and `soak` are the kinds of
run, and `invariants` checks the result of each.
"""
