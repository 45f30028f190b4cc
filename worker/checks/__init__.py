"""The check pipeline. One check of a watch passes through these modules, in this order:

1. `dispatch` leases the watches that are due, and queues their ids in batches.
2. `batch` receives a batch, and runs each of its checks through the remaining steps.
3. `fetch` downloads the source, or polls its integration.
4. `evaluate` parses the response, and compares it with the cursor and items from `state`. It uses `conditions` to test
   the watch's condition.
5. `decide` works out what to store and send. It calls `triggers` to learn whether to alert, `propose` to draft requests
   to the gate, and `trim` to limit the size of alerts and history.
6. `record` commits all of that in one transaction. It calls `enqueue` to queue the messages and drafts, and `throttle`
   to delay other watches after a rate limit or a refused credential.

Steps 4 and 5 do no I/O. When there is a document to parse, they run in a child process from `parser_pool`.

`recheck` reads a source once more before an approved action runs. It reuses steps 3 to 6, and `recheck_outcomes`
decides whether the approval still applies.
"""
