"""Strip the parts of a URL that change from one visit to the next."""

import re
from urllib.parse import unquote

_TRACKING_PARAMS = r"""
    (?:utm|mtm|pk|piwik|matomo|hsa|mc|ns|at|pd_rd|pf_rd|oly|vero|itm)_\w+ | wt[._]\w+ | wtmc | _ga | _gl | _+hs\w+
    | [gd]clid | gclsrc | gad_\w+ | [gw]braid | srsltid | (?:fb|msclk|tw|tt|y)(?:cl)?id | igshid | mkt_tok | li_fat_id
    | ref_src | ref_ | cmpid | ncid | ocid | icid | xtor | spm | s_cid | guccounter | guce_\w+
"""
_SESSION_PARAMS = r"""
    (?:php|j|asp)?sess(?:ion)?_?id | aspsessionid\w+ | oscsid | zenid | cfid | cftoken | _?(?:wp)?nonce
    | _?[cx]srf\w* | authenticity_token | x-(?:amz|goog)-[\w-]+ | signature | expires | key-pair-id | awsaccesskeyid
"""
_CACHE_BUSTING_PARAMS = r"_ | cb | cache_?bust\w* | no_?cache | rand | random | rnd | _ts? | _dc"
# These names can also identify content (`?t=812` is a forum thread, `?sid=7` a story), so the value decides.
_VOLATILE_BY_VALUE = r"(?:t|ts|time|timestamp|v|ver)=1\d{9}(?:\d{3})?(?:\.\d+)? | (?:sid|s|session)=[0-9a-z]{26,}"
_VOLATILE_PARAM = re.compile(
    rf"(?:{_TRACKING_PARAMS}|{_SESSION_PARAMS}|{_CACHE_BUSTING_PARAMS})(?:=.*)? | {_VOLATILE_BY_VALUE}",
    re.I | re.X | re.S,
)
_PATH_SESSION = re.compile(r";(?:jsessionid|phpsessid|sid)=[^/;]*|/\(S\(\w{24}\)\)", re.I)


def strip_tracking(url: str) -> str:
    """Drop tracking, session and cache-busting parameters. Everything else keeps its spelling and order."""
    rest, _, fragment = url.partition("#")
    path, _, query = rest.partition("?")
    query = _drop_volatile_params(query)
    fragment = _drop_volatile_params(fragment) if "=" in fragment else fragment
    path = _PATH_SESSION.sub("", path)
    return path + (f"?{query}" if query else "") + (f"#{fragment}" if fragment else "")


def _drop_volatile_params(parameters: str) -> str:
    return "&".join(
        pair
        for pair in parameters.split("&")
        if pair and not _VOLATILE_PARAM.fullmatch(unquote(pair).removeprefix("amp;"))
    )
