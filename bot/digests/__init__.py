"""Digests: a channel's scheduled account of its watches."""
