import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.reading.ignore_rules import to_part_rule
from shared.reading.matching import ignore_rule_for_item, ignore_rule_for_line, remove_ignored_parts


@pytest.mark.parametrize(
    ("part", "text", "rest"),
    [
        ("viewed * times", "Lamp, Viewed 1,204  times, 12 €", "Lamp, , 12 €"),
        ("viewed * times", "viewed by Ann, viewed 3 times", "viewed by Ann,"),
        ("viewed * times", "Reviewed 3 times", "Reviewed 3 times"),
        ("viewed * times", "viewed 3\ntimes", "viewed 3\ntimes"),
        ("* views", "Lamp 120 1.2k views today", "Lamp 120 today"),
        ("* views", "Lamp|12 views|Desk|3 views", "Lamp| |Desk|"),
        ("Session: *", "Session: a8f3-11 Sold out", "Sold out"),
        ("seen *", "Lamp seen 4 March 2027 at 10:00 for 12 €", "Lamp for 12 €"),
        ("* by Ann", "Closed 5 minutes ago by Ann", "Closed"),
        ("editor's pick", "Lamp Editor’s pick", "Lamp"),
        ("閲覧*回", "価格100円閲覧123回在庫あり", "価格100円 在庫あり"),
        ("* visiteurs", "Ouvert, 1\u202f204 visiteurs", "Ouvert,"),
        ("Visiteurs : *", "Visiteurs : 12 204 Salle 2", "Salle 2"),
        ("(* left)", "Lamp (3 left) 12 €", "Lamp 12 €"),
    ],
)
def test_a_part_rule_removes_only_what_it_matches(part, text, rest):
    assert remove_ignored_parts(text, (to_part_rule(part), "Lamp")) == rest


def test_a_part_rule_hides_no_whole_line_or_item():
    rules = (to_part_rule("views"),)
    assert ignore_rule_for_line("views", rules) is None
    assert ignore_rule_for_item("12 views", rules) is None


@given(st.text("ab1 *.([\\", min_size=1, max_size=8), st.text("ab1 *.([\\", max_size=20))
def test_any_rule_leaves_the_text_on_other_lines(part, text):
    assert remove_ignored_parts(f"x\n{text}\ny", (to_part_rule(part),)).split()[::-1][0] == "y"
