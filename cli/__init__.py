"""The `watchgate` command: starts and supervises the processes, and provides the operator's tools.

`main.py` defines the commands. Each imports its code only when it runs, so that a process loads no other's code.
"""
