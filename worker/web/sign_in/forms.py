"""Read the forms of an HTML page, and fill one in as a browser would. No I/O."""

import re
import secrets
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import urlencode, urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode
from w3lib.encoding import html_body_declared_encoding, http_content_type_encoding, resolve_encoding

from shared.reading.html_nesting import flatten_html, needs_flattening
from shared.text.decoding import decode_text
from worker.web.client import Document

MAX_PARSED_BYTES = 2_000_000  # this runs in the worker's own process, which has no memory limit

_TEXT_TYPES = ("text", "email", "tel", "number", "password")
_OTHER_TYPES = ("hidden", "checkbox", "radio", "submit", "image", "button", "reset", "file", "search", "date")
_SIGN_OUT = re.compile(r"(?<![a-z])(?:log|sign)[-_ ]?(?:out|off)|abmelden|d[eé]connexion", re.IGNORECASE)
_CAPTCHA = (
    ".g-recaptcha, .h-captcha, .cf-turnstile, .frc-captcha, [data-sitekey], [name=g-recaptcha-response], "
    "input[name*=captcha i]:not([type=hidden])"
)
_REFRESH = re.compile(r"\s*\d{1,2}\s*[;,]\s*url\s*=\s*['\"]?([^'\"]+)['\"]?\s*", re.IGNORECASE)
_FORWARDING_SCRIPT = re.compile(r"(?:\w+\.){0,2}location(?:\.\w+)?\s*[=(]\s*['\"]([^'\"]+)['\"][\s);]*")
_OTHER_BUTTON = re.compile(r"cancel|forgot|reset|regist|sign.?up|abbrechen|vergessen", re.IGNORECASE)


@dataclass(frozen=True)
class Field:
    name: str
    type: str  # as for an input; "select" and "textarea" for those elements
    value: str
    is_sent: bool  # whether a browser would send it untouched
    autocomplete: str = ""


@dataclass
class Form:
    action: str  # as written in the page
    method: str  # in upper case; empty if the page names none
    enctype: str
    charset: str
    description: str  # its attributes and its button's label, which hint at its purpose
    has_captcha: bool
    fields: list[Field] = field(default_factory=list)
    button: Field | None = None

    @property
    def names(self) -> set[str]:
        return {field.name for field in [*self.fields, *filter(None, [self.button])] if field.name}

    @property
    def text_fields(self) -> list[Field]:
        return [field for field in self.fields if field.type in _TEXT_TYPES]

    @property
    def password_fields(self) -> list[Field]:
        return [field for field in self.fields if field.type == "password"]

    def entries(self, typed: dict[str, str]) -> list[tuple[str, str]]:
        """Return what is sent, in the page's order. A typed value replaces the first field of its name."""
        entries = []
        left = dict(typed)
        for control in [*self.fields, *filter(None, [self.button])]:
            if control.name in left:
                entries.append((control.name, left.pop(control.name)))
            elif control.type == "image":
                entries += [(f"{control.name}.{axis}".lstrip("."), "0") for axis in "xy"]
            elif control.name and control.is_sent and control.name not in typed:
                entries.append((control.name, control.value))
        return entries

    def encode(self, typed: dict[str, str]) -> tuple[str, bytes]:
        """Return the content type and the body of the filled form."""
        entries = [(self._to_bytes(name), self._to_bytes(value)) for name, value in self.entries(typed)]
        if self.enctype != "multipart/form-data" or self.method != "POST":
            return "application/x-www-form-urlencoded", urlencode(entries).encode()
        boundary = secrets.token_hex(16)
        parts = (
            b'--%b\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
            % (boundary.encode(), re.sub(rb'["\r\n]', lambda char: b"%%%02X" % char[0][0], name), value)
            for name, value in entries
        )
        return f"multipart/form-data; boundary={boundary}", b"".join(parts) + f"--{boundary}--\r\n".encode()

    def _to_bytes(self, text: str) -> bytes:
        # An environment variable that is not valid UTF-8 has surrogates in place of its bytes.
        return text.encode(self.charset, "surrogateescape" if self.charset == "utf-8" else "xmlcharrefreplace")


@dataclass(frozen=True)
class FormPage:
    """What a response says about signing in. One that is not HTML has no forms."""

    url: str
    status: int
    retry_after: float = 0
    is_html: bool = False
    base: str = ""
    forms: list[Form] = field(default_factory=list)
    meta: dict[str, str] = field(default_factory=dict)
    has_password_field: bool = False  # also outside any form
    has_sign_out: bool = False
    links: list[str] = field(default_factory=list)
    forwards_to: str = ""  # where a meta tag or a one-line script sends the browser
    text: str = ""  # with single spaces

    def resolve(self, reference: str) -> str:
        """Return the absolute URL of a link or an action, or an empty text if it is invalid."""
        try:
            return urljoin(urljoin(self.url, self.base), reference.strip()) if reference.strip() else self.url
        except ValueError:
            return ""


def read_form_page(document: Document) -> FormPage:
    if document.media_type and "html" not in document.media_type:
        start = document.body[:1000].decode(errors="replace")
        return FormPage(document.url, document.status, document.retry_after, text=start)
    content_type = document.headers.get("content-type")
    html = decode_text(document.body[:MAX_PARSED_BYTES], content_type)
    tree = LexborHTMLParser(flatten_html(html) if needs_flattening(html) else html)
    charset = http_content_type_encoding(content_type) or html_body_declared_encoding(html)
    base = tree.css_first("base[href]")
    links = [_attribute(node, "href") for node in tree.css("a[href]")]
    forms = _read_forms(tree, charset or "utf-8")
    labels = [node.text()[:40].strip() for node in tree.css("a:not(:has(a)), button")[:1000]]
    meta = {_attribute(node, "name").lower(): _attribute(node, "content") for node in tree.css("meta[name]")}
    has_password_field = tree.css_first("input[type=password i]") is not None
    forwards_to = _find_forward(tree)
    tree.strip_tags(["script", "style"])
    return FormPage(
        document.url,
        document.status,
        document.retry_after,
        is_html=True,
        base=_attribute(base, "href") if base else "",
        forms=forms,
        meta=meta,
        has_password_field=has_password_field,
        has_sign_out=any(map(_SIGN_OUT.search, [*links, *(form.action for form in forms)]))
        or any(map(_SIGN_OUT.fullmatch, labels)),
        links=links,
        forwards_to=forwards_to,
        text=" ".join(tree.body.text(separator=" ").split()) if tree.body else "",
    )


def _find_forward(tree: LexborHTMLParser) -> str:
    """A refresh after minutes is not a forward: sites use it to leave the page when the session ends."""
    matches = [_FORWARDING_SCRIPT.fullmatch(node.text().strip()) for node in tree.css("script:not([src])")]
    matches += [_REFRESH.fullmatch(_attribute(node, "content")) for node in tree.css("meta[http-equiv=refresh i]")]
    return next((match[1] for match in matches if match), "")


def _read_forms(tree: LexborHTMLParser, charset: str) -> list[Form]:
    forms = {node.mem_id: _new_form(node, charset) for node in tree.css("form")}
    buttons: dict[int, list[tuple[int, LexborNode]]] = defaultdict(list)  # each with the number of fields before it
    by_id = {_attribute(node, "id"): node.mem_id for node in tree.css("form[id]")}
    inside = {control.mem_id for control in tree.css("form :is(input, button, select, textarea)")}
    latest = None
    for node in tree.css("form, input, button, select, textarea"):
        if node.tag == "form":
            latest = node.mem_id
            continue
        # A form that starts among a table's rows, or in an element that ends first, is cut short in the tree. The
        # fields that follow still belong to it.
        owner = latest if node.mem_id in inside or latest not in buttons else None
        if "form" in node.attributes:
            owner = by_id.get(_attribute(node, "form"))
        if owner is None:
            continue
        control = _read_control(node)
        if control.type in ("submit", "image"):  # it may be disabled until something is typed
            buttons[owner].append((len(forms[owner].fields), node))
        elif control.type not in ("button", "reset"):
            forms[owner].fields.append(control)
    for owner, own_buttons in buttons.items():
        _press_button(forms[owner], own_buttons)
    return list(forms.values())


def _new_form(node: LexborNode, page_charset: str) -> Form:
    accepted = map(resolve_encoding, _attribute(node, "accept-charset").replace(",", " ").split())
    charset = next(filter(None, accepted), page_charset)
    return Form(
        action=_attribute(node, "action").strip(),
        method=_attribute(node, "method").strip().upper(),
        enctype=_attribute(node, "enctype").strip().lower(),
        charset="utf-8" if charset.startswith("utf") else charset,
        description=" ".join(_attribute(node, name) for name in ("id", "name", "class", "action")),
        has_captcha=node.css_first(_CAPTCHA) is not None,
    )


def _read_control(node: LexborNode) -> Field:
    name, value = _attribute(node, "name"), _attribute(node, "value")
    type_ = _attribute(node, "type").strip().lower()
    is_sent = "disabled" not in node.attributes
    if node.tag == "button":
        type_ = type_ if type_ in ("button", "reset") else "submit"
    elif node.tag == "textarea":
        type_, value = "textarea", node.text()
    elif node.tag == "select":
        option = node.css_first("option[selected]") or node.css_first("option")
        type_, is_sent = "select", is_sent and option is not None
        value = "" if option is None else _attribute(option, "value", option.text().strip())
    elif type_ in ("checkbox", "radio"):
        value, is_sent = _attribute(node, "value", "on"), is_sent and "checked" in node.attributes
    elif type_ not in _OTHER_TYPES + _TEXT_TYPES:
        type_ = "text"
    return Field(name, type_, value, is_sent, _attribute(node, "autocomplete").lower())


def _press_button(form: Form, buttons: list[tuple[int, LexborNode]]) -> None:
    """Choose the button that follows the password. In ASP.NET one form holds the whole page, with its search box."""
    labelled = [(position, node, _label_of(node)) for position, node in buttons]
    usable = [button for button in labelled if not _OTHER_BUTTON.search(button[2])]
    types = [field.type for field in form.fields]
    after = types.index("password") if "password" in types else 0
    if not usable:
        form.description += "".join(f" {label}" for _, _, label in labelled[:1])
        return
    _, node, label = next((button for button in usable if button[0] > after), usable[0])
    type_ = "image" if _attribute(node, "type").lower() == "image" else "submit"
    form.button = Field(_attribute(node, "name"), type_, _attribute(node, "value"), is_sent=True)
    form.description += f" {label}"
    form.action = _attribute(node, "formaction", form.action).strip()
    form.method = _attribute(node, "formmethod", form.method).strip().upper()


def _label_of(button: LexborNode) -> str:
    return f"{_attribute(button, 'name')} {_attribute(button, 'value')} {button.text()[:100]}"


def _attribute(node: LexborNode, name: str, default: str = "") -> str:
    return node.attributes.get(name, default) or ""
