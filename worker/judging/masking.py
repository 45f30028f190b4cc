"""Keeping the secret parts of web addresses from the model, and putting them back into the links of its drafts."""

from shared.address_masks import UrlMasks
from shared.addresses import mask_secrets_of
from shared.changes import Change, Verdict
from shared.watches import Spec


def mask_secrets(spec: Spec, *texts: str) -> list[str]:
    """The texts as the model may see them. Addresses that differ only in their secrets still differ."""
    masks = _address_masks(spec, *texts)
    return [masks.hide(mask_secrets_of(text, spec.source)) for text in texts]


def masked_rule(spec: Spec) -> str | None:
    return spec.rule and mask_secrets(spec, spec.rule)[0]


def unmask_verdict(verdict: Verdict, change: Change, spec: Spec) -> Verdict:
    """The verdict with the whole of each link that its draft quotes from the rule or the change."""
    restore = _address_masks(spec, change.title, change.old, change.new).restore_all
    settings = [setting.model_copy(update={"value": restore(setting.value)}) for setting in verdict.settings]
    return verdict.model_copy(update={"text": restore(verdict.text), "settings": settings})


def _address_masks(spec: Spec, *texts: str) -> UrlMasks:
    """The source's own secrets are hidden first, so that they can never be put into a draft."""
    return UrlMasks(*(mask_secrets_of(text, spec.source) for text in (spec.rule or "", *texts)))
