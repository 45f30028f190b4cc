"""Refuse the clauses for lists and tools where a watch would silently ignore them."""

from shared.config import Config
from shared.errors import UserError
from shared.registry import WEB_CONNECTION_KIND, is_polled
from shared.watches import LIST_TESTS, Spec, item_placeholder


def check_clauses_fit(spec: Spec, config: Config) -> None:
    """Raise UserError for a clause that does not fit the source or the condition."""
    if spec.reads_tool and spec.browser:
        raise UserError("`in browser` is for web pages, not for a tool. In an edit, `no browser` removes it.")
    if spec.reads_tool and spec.whole_page:
        raise UserError("`whole page` is for web pages, not for a tool. In an edit, `main content only` removes it.")
    if spec.all_pages and (cause := _why_no_pages(spec, config)):
        raise UserError(f"`all pages` {cause}. In an edit, `first page only` removes it.")
    if spec.test in LIST_TESTS:
        _check_list_condition(spec)
    if spec.test == "down" and (clause := _clause_about_items(spec)):
        raise UserError(f"`when down` reads no items, so `{clause}` cannot go with it.")


def _why_no_pages(spec: Spec, config: Config) -> str | None:
    if is_polled(spec):
        return "is for a URL or an HTTP tool, and this source is read in full without it"
    if spec.reads_tool and config.connections[spec.using or ""].kind != WEB_CONNECTION_KIND:
        return "is for a URL or an HTTP tool, and this tool has no pages"
    if spec.browser:
        return "does not go with `in browser`"
    return "does not go with `when down`" if spec.test == "down" else None


def _check_list_condition(spec: Spec) -> None:
    if spec.condition and spec.condition.lasting and spec.test == "removed":
        raise UserError("`for at least` goes with `when added`, but not with `when removed`.")
    if spec.edits:
        raise UserError(f"`when {spec.test}` is silent about edits. Leave out `with edits`, or write `without edits`.")
    if spec.new_only and spec.test != "added":
        raise UserError("`new only` never reports what is removed. Leave it out, or write `not new only`.")


def _clause_about_items(spec: Spec) -> str | None:
    if spec.item_paths:
        return f"${{{item_placeholder(spec.item_paths[0])}}}"
    if spec.where:
        return "where"
    return "show" if spec.show else None
