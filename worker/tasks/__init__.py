"""Tasks. The model proposes the next step; this code owns the goal, the state, the budgets and the right to stop."""
