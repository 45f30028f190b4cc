"""Calling language models: routing, failover, budgets and batches."""
