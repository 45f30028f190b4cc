import pytest

from tests.support.pages import page_lines, read_page
from worker.sources.urls import strip_tracking


@pytest.mark.parametrize(
    ("url", "clean"),
    [
        ("/a?utm_source=x&id=7&UTM_Medium=y&fbclid=z", "/a?id=7"),
        ("/a?id=7&amp;utm_source=x", "/a?id=7"),
        ("/a?gclid=1#part", "/a#part"),
        ("/a#xtor=RSS-1", "/a"),
        ("/a;jsessionid=AB12?PHPSESSID=cd34", "/a"),
        ("/list.pdf?_=1798761600000&t=1798761600&cb=77", "/list.pdf"),
        ("/list.pdf?X-Amz-Signature=ab&X-Amz-Date=20270101T000000Z", "/list.pdf"),
        ("/topic?t=812&sid=0123456789abcdef0123456789abcdef", "/topic?t=812"),
    ],
)
def test_tracking_and_session_parameters_are_dropped(url, clean):
    assert strip_tracking(f"https://example.com{url}") == f"https://example.com{clean}"


@pytest.mark.parametrize("url", ["/list.pdf?v=2", "/story?sid=7&ref=main", "/?b=%2F+&a", "/#/page?id=2", "http://[bad"])
def test_parameters_that_identify_content_are_kept_as_written(url):
    assert strip_tracking(url) == url


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("/files/Preisliste%202027.PDF?token=ab12#page=2", "Preisliste 2027.PDF"),
        ("/uploads/2027/01/preise.xlsx", "2027/01/preise.xlsx"),
        ("/dl/1234/preise_20270101.pdf", "preise_20270101.pdf"),
        ("/preise-2027-01-15-de.pdf", "preise-2027-01-15-de.pdf"),
        ("/0b7e5c1a-2f4d-4a9b-8c3e-1d2f3a4b5c6d.pdf", "….pdf"),
        ("/securedl/eyJ0eXAiOiJKV1Qi/preise.pdf", "preise.pdf"),
        ("/export_20261225081700.csv", "export_….csv"),
        ("/terms_8f3a9c1d22.pdf", "terms_….pdf"),
        ("https://www.docs.example/preise", None),
    ],
)
def test_a_document_link_gets_its_file_name_without_generated_ids_and_hidden_from_conditions(url, name):
    page = f'<h1>Downloads</h1><p><a href="{url}">Liste</a>.<a href="/x7.pdf"></a></p><a href="/a.pdf">a.pdf</a>'
    assert read_page(page).items[0].text.splitlines() == [
        "Downloads",
        f"Liste [file: {name}]." if name else "Liste.",
        "a.pdf",
    ]
    assert page_lines(page) == ["Downloads", "Liste.", "a.pdf"]
