"""The `/task` command: `router` controls existing tasks, `create` starts new ones, and both use `arguments`."""
