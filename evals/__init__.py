"""Scenarios for long tasks, run against stand-ins and judged by the stand-ins' final state.

`runner` runs each of the `scenarios` in a `world`, with the `scripted_model` or a real one, and `report` formats the
results.
"""
