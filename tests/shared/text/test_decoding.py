import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.text.decoding import decode_text


def decode(body, content_type="text/html"):
    return decode_text(body, content_type)


@pytest.mark.parametrize(
    ("text", "codec", "content_type"),
    [
        ("<p>“5 €”", "cp1252", "text/html; charset=ISO-8859-1"),
        ("<p>“5 €”", "cp1252", 'text/html;Charset="latin1"'),
        ("<p>Grüße", "cp1252", "text/html"),
        ("<p>Grüße", "utf-8", "text/html; charset=nonsense"),
        ("<p>Grüße", "utf-8", "text/html; charset=unicode_escape"),
        ("<meta charset=koi8-r><p>Цена", "cp1251", "text/html; charset=windows-1251"),
        ("<meta charset='Shift_JIS'><p>①髙 入荷", "cp932", "text/html"),
        ("<meta charset=euc-jp><p>① 入荷", "euc_jis_2004", "text/html"),
        ("<META CHARSET=gb2312 /><p>镕𠀀€", "gb18030", ""),
        ('<meta content="text/html; charset=euc-kr" http-equiv=Content-Type><p>똠방', "cp949", "text/html"),
        ("<meta http-equiv=content-type content=text/html;charset=cp1251><p>Цена", "cp1251", "text/html"),
        ("<!-- <meta charset=koi8-r> --><meta charset=bad><meta charset=cp1251><p>Цена", "cp1251", "text/html"),
        ("<script>'<meta charset=koi8-r>'</script><p>Цена", "utf-8", "text/html"),
        ('<meta name=description content="about charset=koi8-r"><p>Цена', "utf-8", "text/html"),
        (f"<style>{' ' * 5000}</style><meta charset=cp1251><p>Цена", "cp1251", "text/html"),
        ("<meta charset=utf-16><p>Grüße", "utf-8", "text/html"),
        ('\r\n\n<?xml version="1.0" encoding="windows-1251"?><rss>Цена', "cp1251", "application/rss+xml"),
        ("<?xml version='1.0' encoding='windows-1251'?><rss>Цена", "cp1251", "text/html"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_text_is_decoded_as_a_browser_would(text, codec, content_type):
    assert decode(text.encode(codec), content_type) == text


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_overrules_the_header(codec):
    assert decode("\ufeff<p>Grüße".encode(codec), "text/html; charset=latin1") == "<p>Grüße"


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("Zboží není skladem. Příliš žluťoučký kůň úpěl ďábelské ódy. Cena včetně dopravy.", "cp1250"),
        ("Нет в наличии", "cp1251"),
        ("Bürostuhl “Köln”, 90 € inkl. Versand", "cp1252"),
        ("在庫状況：売り切れ", "shift_jis"),
        ("Größe, Цена, 在庫", "utf-8"),
    ],
)
def test_an_undeclared_encoding_is_detected(text, codec):
    assert decode(text.encode(codec), "text/plain") == text


@pytest.mark.parametrize("text", ["Lamp,£12.50", "Lamp,¥1200", "Ærø,3", "20 m²", "½ inch", "« é »", "1\xa0200 €"])
def test_short_windows_1252_is_not_mistaken_for_another_encoding(text):
    assert decode_text(text.encode("cp1252")) == text


def test_text_that_is_cut_within_a_character_keeps_the_rest():
    assert decode("Grüße ".encode() + b"\xe2\x82") == "Grüße \ufffd"


@given(
    st.sampled_from([b"", codecs.BOM_UTF16_LE + b"\0\xd8", b"\xed\xa0\x80", b"+2AA-", b"\\ud800"]),
    st.binary(max_size=30),
    st.sampled_from(["", "utf-8", "utf-16", "utf-7", "gb18030", "big5", "iso-2022-jp", "x-user-defined"]),
)
def test_decoding_never_produces_a_lone_surrogate(start, rest, label):
    assert not any("\ud800" <= char <= "\udfff" for char in decode(start + rest, f"text/html; charset={label}"))
