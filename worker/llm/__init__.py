"""Calling language models. `client.LlmClient` is the entry point, and `types` has its arguments, results and errors.

For each call, the client picks a model that `cooldown` allows, reserves the cost in `budget`, sends the request through
`claude` or `openai`, and settles the cost. `provider` has what those two share, such as classifying errors. Callers use
`citations` to find links that the model invented.
"""
