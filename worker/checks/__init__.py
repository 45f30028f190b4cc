"""One check, in order: dispatch, batch, fetch, evaluate, triggers, decide, propose, record."""
