"""The parser for `/watch SOURCE [CLAUSE ...]`. It uses no model.

`tokens` splits the text, with the help of `markup`, `quotations` and `calls`. `parser` walks over the tokens with a
`reader`, trying `sources`, `conditions`, `lists` and `clauses` (which use `schedules` and `datetimes`). The result is a
`sentence`, which `specs` turns into a watch's Spec, after the checks in `tools` and `conflicts`. `errors` explains
unknown words, and `writer` turns a Spec back into a sentence.
"""
