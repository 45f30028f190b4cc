"""Keeping the secret parts of web addresses from the model, and putting them back into the links of its drafts."""

from shared.address_masks import AddressMasks
from shared.addresses import hide_secrets
from shared.changes import Change, Verdict
from shared.watches import Spec


def masked(spec: Spec, *texts: str) -> list[str]:
    """The texts as the model may see them. Addresses that differ only in their secrets still differ."""
    masks = _masks(spec, *texts)
    return [masks.hide(hide_secrets(text, spec.source)) for text in texts]


def masked_rule(spec: Spec) -> str | None:
    return spec.rule and masked(spec, spec.rule)[0]


def unmasked(verdict: Verdict, change: Change, spec: Spec) -> Verdict:
    """The verdict with the whole of each link that its draft quotes from the rule or the change."""
    restore = _masks(spec, change.title, change.old, change.new).restore_all
    settings = [setting.model_copy(update={"value": restore(setting.value)}) for setting in verdict.settings]
    return verdict.model_copy(update={"text": restore(verdict.text), "settings": settings})


def _masks(spec: Spec, *texts: str) -> AddressMasks:
    """The source's own secrets are hidden first, so that they can never be put into a draft."""
    return AddressMasks(*(hide_secrets(text, spec.source) for text in (spec.rule or "", *texts)))
