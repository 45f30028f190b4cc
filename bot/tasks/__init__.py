"""Tasks in Slack: drafting a contract, the task's message and thread, and steering it."""

from bot.tasks.listing import find_task_mandates, list_task_lines

__all__ = ["find_task_mandates", "list_task_lines"]
