"""The task engine. The model chooses each step; this code controls the goal, state, budgets and completion.

`engine` runs one step under a lease from `leases`. It updates proposals (`effects`), continues any wait (`waits`) and
rereads sources (`freshness`). Then it either asks the model (`prompt`) and runs the chosen tool (`tools`), or checks a
claim of completion (`verify`). `step` stores the result, whose models are in `state`.

`reader` reads the sources that `scope` allows, `lifecycle` creates and stops tasks, and `contract_draft` turns a
request into a contract. Event texts and the causes of step errors are shown to the model, so they are part of the
prompt.
"""
