"""A prompt's version must rise whenever the model would read something else, even if only a docstring in its schema."""

import ast
import hashlib
import json
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest

import worker
from worker.llm.types import Prompt

# For each purpose: the prompt's version, and the hash of its system prompt and answer schema.
PINNED = {
    "condense": ("condense-1", "97bc2c9b21c8ed83"),
    "contract": ("contract-1", "99d142949300a8be"),
    "judge": ("judge-1", "4f66862d8b51766c"),
    "review": ("review-1", "b4ea32467e34ff5c"),
    "summary": ("summary-1", "832a1571349aceb9"),
    "task": ("task-2", "c0b23e9065340d24"),
    "translate": ("translate-2", "b555ea05dbce06eb"),
}


def resolve(node, module):
    return getattr(module, node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)


def find_prompts():
    """Yield the purpose, version and hash of every `Prompt(...)` call in the worker's source."""
    root = Path(worker.__file__).parent
    for path in sorted(root.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        if "Prompt(" not in source:
            continue
        module = import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "Prompt":
                arguments = dict(zip((field.name for field in fields(Prompt)), node.args, strict=False))
                arguments |= {keyword.arg: keyword.value for keyword in node.keywords}
                purpose, version, system, schema = (
                    resolve(arguments[name], module) for name in ("purpose", "version", "system", "answer_schema")
                )
                text = json.dumps([system, schema.model_json_schema()])
                yield purpose, version, hashlib.sha256(text.encode()).hexdigest()[:16]


@pytest.fixture(scope="module")
def prompts():
    return list(find_prompts())


def test_every_prompt_is_pinned(prompts):
    assert sorted(purpose for purpose, _, _ in prompts) == sorted(PINNED)


@pytest.mark.parametrize("purpose", PINNED)
def test_a_prompt_changes_only_with_its_version(prompts, purpose):
    version, hash_ = next(prompt[1:] for prompt in prompts if prompt[0] == purpose)
    pinned_version, pinned_hash = PINNED[purpose]

    assert version == pinned_version, f"The version has changed. Pin {(version, hash_)} for {purpose!r}."
    assert hash_ == pinned_hash, (
        f"The system prompt or answer schema of {purpose!r} has changed, but its version is still {version!r}. "
        "The names and docstrings of the schema's classes count too. Undo the change, or raise the version."
    )
