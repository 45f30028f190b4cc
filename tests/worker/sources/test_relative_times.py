import pytest

from shared.reading.diff import diff_lines

TIME_PASSING = [
    "Added 5 minutes ago|Added an hour ago|Added yesterday|Added just now|Added today|Added last week|Added 2y ago",
    "3h ago|2d ago|1 hr. ago|1h 20m ago|a few seconds ago|less than a minute ago|about 2 hours ago|30+ days ago",
    "By Ann (Two Days Ago) in News|By Ann (1 day, 3 hours ago) in News|By Ann (moments ago) in News",
    "Ann @ann · 59m|Ann @ann · 3h|Ann @ann · 2d|Ann @ann · Mar 12",
    "45s • 12 comments|3h • 12 comments|1mo • 12 comments",
    "Posted 3h by Ann|Posted 1w by Ann|Posted 2y by Ann",
    "Today at 14:05|Yesterday at 14:05",
    "vor 3 Stunden|vor einer Minute|vor 5 Min|gestern|gerade eben|vor etwa einem Monat|vor 2 Tagen",
    "Publié il y a 2 jours|Publié il y a une heure|Publié hier|Publié à l’instant|Publié il y a moins d’une minute",
    "hace 5 min|hace un día|ayer|hace unos segundos|hace 2 años",
    "há 3 dias|ontem|2 ore fa|un'ora fa|3 dagen geleden|5 минут назад|вчера|2 godziny temu",
    "更新3分前|更新2時間前|更新昨日|更新たった今|更新1か月前",
    "5分钟前发布|3小时前发布|刚刚发布",
    "3 saat önce|2 gün önce|for 3 timer siden|5 minuuttia sitten|před 2 hodinami|2 jam yang lalu|منذ 3 ساعات",
    "Posted: 16 min 36 sec|Posted: 1 hour 16 min",
    "Updated now|Updated 2 minutes ago",
    "3시간 전|어제|5분 전",
    "Sale ends in 2 days|Sale ends in 1 day 3 hours|Sale ends in 2h 13m|Sale ends in 00:04:59|Sale ends in an hour",
    "3 days left|5 hours left|02:13:45 left",
    "Time left: 2d 4h|Time left: 10:02",
    "02d 03h 14m 09s|02d 02h 59m 59s",
    "Order within 2 hrs 10 mins|Order within 58 mins|Order within 23 hrs 5 mins",
    "Nur noch 3 Tage|Nur noch 5 Stunden",
    "残り3日|残り5時間",
    "Updated 6 days ago by Ann|Updated on Mar 12, 2027 by Ann",
    "vor 6 Tagen|12. März 2027",
    "5 hours ago|Yesterday at 14:05",
]
REAL_CHANGES = [
    "delivery in 3 days|delivery in 10 days",
    "Lieferung in 3 Tagen|Lieferung in 2 Tagen",
    "open today|open tomorrow",
    "open today|open on Monday",
    "Open today 9:00–17:00|Open today 10:00–17:00",
    "Registration closes in 3 days|Registration closes in 10 days",
    "Order within 30 days|Order within 14 days",
    "3 left in stock|2 left in stock",
    "Nur noch 3 Stück|Nur noch 2 Stück",
    "3 days left|Ended",
    "Warranty: 2 years|Warranty: 3 years",
    "Open now|Open yesterday",
    "Cable, 5m|Cable, 3m",
    "Battery · 8h|Battery · 10h",
    "15m|25m",
    "Ann @ann · 3h · The outage lasted 2h|Ann @ann · 4h · The outage lasted 3h",
    "Posted 3h · 5m views|Posted 4h · 6m views",
    "Ann, 5 minutes ago|Bob, 6 minutes ago",
    "Posted 2 days ago|Posted 2 days ago, filled",
    "Checked 2 days ago|Checked never",
]


@pytest.mark.parametrize("versions", TIME_PASSING)
def test_time_passing_is_no_change(versions):
    first, *later = versions.split("|")
    assert {line: diff_lines([first], [line]) for line in later} == {line: [] for line in later}


@pytest.mark.parametrize("versions", REAL_CHANGES)
def test_other_changes_to_times_and_durations_are_reported(versions):
    old, new = versions.split("|")
    assert [(change.old, change.new) for change in diff_lines([old], [new])] == [(old, new)]
