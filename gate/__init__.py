"""The gate process: it enforces the policy, counts votes, signs grants and keeps the ledger.

A watch first gets a mandate (`mandates`). An approval then passes through `drafts` (record the proposal), `quota` (show
its card), `presses` (count the votes), `signing` (sign the grant), `rechecks` (have the source read again) and `claims`
(hand the grant to the executor). Each step runs in a transaction from `store`, and changes the proposal's state through
`states`. The other processes reach all of this through `api`.
"""
