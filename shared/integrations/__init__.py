"""Speaking to GitHub, Notion and mail servers: the worker reads through these, and the executor writes."""
