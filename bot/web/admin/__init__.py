"""`/admin`: the operator's page. It only reads."""
