"""The base classes that an integration implements. `integration.py` is the place to start."""
