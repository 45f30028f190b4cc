"""Judging: the model decides whether changes meet a watch's `if` rule. A judging run passes through these modules:

1. `runner` leases a watch and loads its waiting changes.
2. `judge` looks up cached verdicts, and asks the model about the rest.
3. `prompt` builds each request, and `answers` parses and sanitises the reply.
4. `record` commits the verdicts, with the alerts and drafts that follow from them.

`trials` (for `/watch try`) and `evaluation` (for labelled examples) use steps 2 and 3 only.
"""
