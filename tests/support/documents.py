"""Generators for documents of many shapes and any size, each in two versions that differ as much as possible."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass

from worker.web.client import Document

JSON = "application/json"
HTML = "text/html"
XML = "application/xml"
CSV = "text/csv"
TEXT = "text/plain"


@dataclass(frozen=True)
class DocumentShape:
    media_type: str
    max_units: int  # the size at which the document reaches one of the documented limits
    write: Callable[[int, int], str | bytes]  # takes a size in units and a version, 0 or 1
    clauses: str = ""

    def document(self, units, version):
        body = self.write(units, version)
        body = body.encode() if isinstance(body, str) else body
        return Document("http://a.example/source", headers={"content-type": self.media_type}, body=body)


def compact_json(value):
    return json.dumps(value, separators=(",", ":"))


def numbers(n, version, below=10**7):
    return random.Random(version).choices(range(below), k=n)


def shuffled(n, version):
    return random.Random(version).sample(range(n), n)


def word(number):
    return "".join(chr(97 + int(digit)) for digit in str(number))


def words(n, version):
    return list(map(word, numbers(n, version)))


def prose(n, version):
    return " ".join(words(n, version))


def records(ids, version, fields=3):
    return compact_json([{"id": id_} | {f"f{field}": id_ + version for field in range(fields)} for id_ in ids])


def nested(value, depth):
    return '{"a":[' * (depth // 2) + value + "]}" * (depth // 2)


def lines(items):
    return "\n".join(map(str, items))


def tags(name, items):
    return "".join(f"<{name}>{item}</{name}>" for item in items)


def feed(items):
    entries = (
        f"<item><guid>{id_}</guid><title>Item {id_}</title><link>http://a.example/{id_}</link>"
        f"<description>{text}</description></item>"
        for id_, text in items
    )
    return f'<rss version="2.0"><channel><title>News</title>{"".join(entries)}</channel></rss>'


def csv_table(rows, columns, cell):
    header = ",".join(["id", *(f"c{column}" for column in range(1, columns))])
    return lines(
        [header, *(",".join([f"r{row}", *(cell(row, column) for column in range(1, columns))]) for row in rows)]
    )


def pdf(pages):
    """Return a PDF. Each page is given as a list of lines."""
    font = "<</Font<</F<</Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    for page in pages:
        text = f"BT /F 12 Tf 50 700 Td {''.join(f'({line}) Tj 0 -20 Td ' for line in page)}ET"
        objects.append(f"<</Type/Page/Parent 2 0 R/Resources{font}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(text)}>>\nstream\n{text}\nendstream")
    file = "%PDF-1.4\n"
    offsets = []
    for number, content in enumerate(objects, 1):
        offsets.append(f"{len(file):010} 00000 n \n")
        file += f"{number} 0 obj\n{content}\nendobj\n"
    index = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{''.join(offsets)}"
    return f"{file}{index}trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(file)}\n%%EOF"


def _keyed(n, version):
    return records(range(n), version)


DOCUMENT_SHAPES = {
    "JSON numbers": DocumentShape(JSON, 1_200_000, lambda n, v: compact_json(numbers(n, v))),
    "JSON numbers, one added": DocumentShape(JSON, 1_200_000, lambda n, v: compact_json([7] * v + numbers(n, 0))),
    "JSON numbers, reordered": DocumentShape(JSON, 1_200_000, lambda n, v: compact_json(shuffled(n, v))),
    "JSON numbers, ignore": DocumentShape(JSON, 1_200_000, lambda n, v: compact_json(numbers(n, v)), 'ignore "stamp"'),
    "JSON numbers, contains": DocumentShape(
        JSON, 1_200_000, lambda n, v: compact_json(numbers(n, v)), 'when contains "sale"'
    ),
    "JSON digits": DocumentShape(
        JSON, 4_900_000, lambda n, v: compact_json([5 * v + number for number in numbers(n, v, 5)])
    ),
    "JSON decimals": DocumentShape(
        JSON, 1_100_000, lambda n, v: compact_json([number / 1000 for number in numbers(n, v)])
    ),
    "JSON pairs": DocumentShape(
        JSON, 550_000, lambda n, v: compact_json([[number, number + 1] for number in numbers(n, v)])
    ),
    "JSON empty lists": DocumentShape(JSON, 3_300_000, lambda n, v: compact_json([[]] * n + [v])),
    "JSON many keys": DocumentShape(JSON, 700_000, lambda n, v: compact_json({word(key): v for key in range(n)})),
    "JSON new keys": DocumentShape(JSON, 600_000, lambda n, v: compact_json({f"{key}-{v}": 1 for key in range(n)})),
    "JSON new keys, new only": DocumentShape(
        JSON, 600_000, lambda n, v: compact_json({f"{key}-{v}": 1 for key in range(n)}), "new only"
    ),
    "JSON records": DocumentShape(JSON, 10_000, _keyed),
    "JSON records, by id": DocumentShape(JSON, 10_000, _keyed, 'by "id"'),
    "JSON records, in digest": DocumentShape(JSON, 10_000, _keyed, "in digest"),
    "JSON records, judged": DocumentShape(JSON, 10_000, _keyed, 'if "a price fell"'),
    "JSON records, all new": DocumentShape(
        JSON, 10_000, lambda n, v: records(range(v * n, v * n + n), 0, 6), 'by "id"'
    ),
    "JSON wide records": DocumentShape(JSON, 10_000, lambda n, v: records(range(n), v, 80), 'by "id"'),
    "JSON many records": DocumentShape(JSON, 200_000, _keyed),
    "JSON records, reordered": DocumentShape(JSON, 200_000, lambda n, v: records(shuffled(n, v), 0)),
    "JSON records without ids": DocumentShape(
        JSON, 450_000, lambda n, v: compact_json([{"a": x, "b": 1} for x in numbers(n, v)])
    ),
    "JSON deep": DocumentShape(JSON, 1_000_000, lambda n, v: nested(compact_json([*numbers(n, 0), v]), 196)),
    "JSON many deep": DocumentShape(
        JSON, 12_000, lambda n, v: f"[{','.join(nested(str(x), 196) for x in numbers(n, v))}]"
    ),
    "JSON one string": DocumentShape(JSON, 1_200_000, lambda n, v: compact_json({"text": prose(n, v)})),
    "page paragraphs": DocumentShape(HTML, 40_000, lambda n, v: tags("p", (prose(28, 2 * i + v) for i in range(n)))),
    "page tiny paragraphs": DocumentShape(HTML, 700_000, lambda n, v: tags("p", words(n, v))),
    "page one line": DocumentShape(HTML, 1_200_000, lambda n, v: f"<p>{prose(n, v)}</p>"),
    "page table": DocumentShape(
        HTML, 160_000, lambda n, v: f"<table>{tags('tr', (tags('td', [x] * 3) for x in words(n, v)))}"
    ),
    "page deep": DocumentShape(HTML, 700_000, lambda n, v: "".join(f"<div>{text} " for text in words(n, v))),
    "page links": DocumentShape(
        HTML, 300_000, lambda n, v: "".join(f"<p><a href=/{text}>{text}</a>" for text in words(n, v)), "with links"
    ),
    "page selected": DocumentShape(HTML, 550_000, lambda n, v: f"<ul>{tags('li', words(n, v))}</ul>", 'select "li"'),
    "page XPath": DocumentShape(HTML, 550_000, lambda n, v: f"<ul>{tags('li', words(n, v))}</ul>", 'select "//li"'),
    "page attributes": DocumentShape(
        HTML, 600_000, lambda n, v: f"<p {' '.join(f'{word(i)}=1' for i in range(n))}>{word(v)}"
    ),
    "page prices": DocumentShape(
        HTML,
        250_000,
        lambda n, v: f"<h1>Lamp</h1><p id=price>€ 9{v}</p>{tags('p', (f'Item {x}: € {x % 500}.00' for x in range(n)))}",
        'select "#price" when below 100',
    ),
    "page accents": DocumentShape(
        HTML, 2_400_000, lambda n, v: f"<p>{word(v)}" + "\u0301\u0323" * n, 'when contains "sale"'
    ),
    "feed, all new": DocumentShape(
        XML, 10_000, lambda n, v: feed((v * n + i, prose(100, v * n + i)) for i in range(n))
    ),
    "feed, short items": DocumentShape(XML, 10_000, lambda n, v: feed((v * n + i, "") for i in range(n))),
    "feed, all edited": DocumentShape(
        XML, 10_000, lambda n, v: feed((i, prose(100, 2 * i + v)) for i in range(n)), "with edits"
    ),
    "feed, reordered": DocumentShape(XML, 10_000, lambda n, v: feed((i, prose(100, i)) for i in shuffled(n, v))),
    "feed, one item": DocumentShape(XML, 1_200_000, lambda n, v: feed([(1, prose(n, v))]), "with edits"),
    "feed, deep markup": DocumentShape(
        XML, 500_000, lambda n, v: feed([(v, "".join(f"&lt;div&gt;{text} " for text in words(n, v)))])
    ),
    "CSV rows": DocumentShape(
        CSV, 10_000, lambda n, v: csv_table(range(n), 8, lambda row, column: str(row * column + v))
    ),
    "CSV wide": DocumentShape(CSV, 9_000, lambda n, v: csv_table(range(n), 500, lambda row, column: "ab"[v])),
    "CSV wide, reordered": DocumentShape(
        CSV, 9_000, lambda n, v: csv_table(shuffled(n, v), 500, lambda row, column: "a")
    ),
    "CSV long cells": DocumentShape(
        CSV, 75, lambda n, v: csv_table(range(n), 2, lambda row, _: prose(16_000, 2 * row + v))
    ),
    "text lines": DocumentShape(TEXT, 1_200_000, lambda n, v: lines(words(n, v))),
    "text lines, reordered": DocumentShape(TEXT, 1_200_000, lambda n, v: lines(map(word, shuffled(n, v)))),
    "text lines, new only": DocumentShape(TEXT, 1_200_000, lambda n, v: lines(words(n, v)), "new only"),
    "text lines, ignore": DocumentShape(TEXT, 1_200_000, lambda n, v: lines(words(n, v)), 'ignore "stamp"'),
    "text tiny lines": DocumentShape(TEXT, 4_900_000, lambda n, v: lines(numbers(n, v, 10))),
    "text times": DocumentShape(
        TEXT, 350_000, lambda n, v: lines(f"{text} {2 + v} minutes ago" for text in words(n, 0))
    ),
    "text one line": DocumentShape(TEXT, 1_200_000, prose),
    "text accents": DocumentShape(TEXT, 2_400_000, lambda n, v: word(v) + "\u0301\u0323" * n),
    "XML records": DocumentShape(
        XML, 350_000, lambda n, v: f"<set>{tags('url', (f'<a>{x}</a>' for x in words(n, v)))}</set>"
    ),
    "XML deep": DocumentShape(
        XML, 7_000, lambda n, v: f"<set>{''.join('<a>' * 200 + x + '</a>' * 200 for x in words(n, v))}</set>"
    ),
    "XML selected": DocumentShape(XML, 650_000, lambda n, v: f"<set>{tags('a', words(n, v))}</set>", 'select "//a"'),
    "PDF, one page": DocumentShape("application/pdf", 40_000, lambda n, v: pdf([words(n, v)])),
    "PDF": DocumentShape("application/pdf", 1000, lambda n, v: pdf([words(40, 2 * page + v) for page in range(n)])),
}
