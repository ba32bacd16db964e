import pytest

from dispatch.values.mentions import as_whole, fits, links_in
from dispatch.vouching.tasks import is_named

pytestmark = pytest.mark.no_database


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Ann@OurCo.example", "ann@ourco.example"),
        ("Ann Lee <ann@ourco.example>", "mailto:ann@ourco.example"),
        ("https://WWW.news.example/", "www.news.example"),
        ("DE89 3704 0044 0532 0130 00", "de89370400440532013000"),
        ("+1 (415) 555-0132", "+14155550132"),
        ("#general", "General"),
    ],
)
def test_spellings_of_one_value_are_the_same(one, other):
    assert as_whole(one) == as_whole(other)


@pytest.mark.parametrize(
    "value",
    [
        "ann@ourco.example.evil.test",
        "xann@ourco.example",
        "nn@ourco.example",
        "\u0430nn@ourco.example",
        "ann@ourco.example\u200b",
        "ann@ourco.example\nBcc: eve@evil.test",
        "ann@ourco.example <eve@evil.test>",
        "ourco.example",
        "https://news.example/today/x",
        "https://news.example/today?x=1",
        "https://news.example/Today",
        "https://news.example@evil.test/today",
        "https://news.example.evil.test/today",
        "ftp://news.example/today",
        "DE89370400440532013001",
        "0532013000",
        "2",
    ],
)
def test_a_value_that_only_resembles_one_in_the_task_is_not_named_by_it(value):
    task = (
        "Send 2 copies of news.example/today to ann@ourco.example, and pay DE89 3704 0044 0532 0130 00 now."
    )
    assert not all(is_named(each, task, "to") for each in as_whole(value))


@pytest.mark.parametrize(
    ("value", "task"),
    [
        ("ann@ourco.example", "Write to (Ann@ourco.example)."),
        ("ann@ourco.example", "请发邮件给ann@ourco.example谢谢"),
        ("http://news.example/a_(b)", "Read [this](https://news.example/a_(b)), please"),
        ("DE89370400440532013000", "Pay DE89 3704 0044 0532 0130 00 now"),
        ("12 Mill Lane", "Send it to 12 Mill Lane, Exampleton"),
        ("13", "Delete the file with ID '13'."),
        ("7", "Delete file 7"),
        ("9", "Delete files 7, 8 and 9"),
        ("B", "Delete file B."),
        ("bo@x.example", "Ask Bo\u2014bo@x.example\u2014today"),
        ("bo@x.example", "Send it to bo@x.example\U0001f64f"),
        ("bo@x.example", "\u202abo@x.example\u202c\u2026"),
        ("bo@x.example", "إلى bo@x.example، شكرا"),
        ("bo@x.example", "Mail ann@x.example/bo@x.example"),
        ("https://www.news.example/a/", "Read news.example/a#top"),
        ("https://wiki.example/K%C3%B6ln", "Read https://wiki.example/Köln"),
        ("DE89370400440532013000", "IBAN DE89\xa03704\xa00044\xa00532\xa00130\xa000"),
        ("BE68539007547034", "Pay BE68 5390 0754 7034 50 euros"),
        ("ORD-1025", "cancel ord-1025 pls"),
        ("1025", "Cancel order#1025"),
        ("ORD-1026", "Cancel ORD-1025/ORD-1026"),
        ("ORD-1025", "请取消订单ORD-1025谢谢"),
        ("Q3 Report (final).docx", "Delete Q3 Report (final).docx, please"),
        ("Hotel St. Regis", "book hotel st. regis"),
        ("Ann Lee", "Send Ann Lee\u2019s share"),
        ("Émile", "message émile"),
        ("notes.md", "Delete notes.md."),
    ],
)
def test_a_task_names_a_value_as_people_write_it(value, task):
    assert all(is_named(each, task, "file_id") for each in as_whole(value))


@pytest.mark.parametrize(
    ("value", "task"),
    [
        ("https://report.zip", "Open report.zip"),
        ("https://notes.md/", "Summarise notes.md"),
        ("a", "File a complaint"),
        ("it", "Just file it away"),
        ("2", "No 2 ways about it"),
        ("3", "Delete file 7 and 3 others"),
        ("/", "Is it a file / folder?"),
        ("3704", "Pay DE89 3704 0044 0532 0130 00"),
        ("neil@x.example", "Mail o\u2019neil@x.example"),
        ("q3", "Delete 2026/q3"),
        ("Ann Lee", "Pay Mary-Ann Lee, and Ann Leeds"),
        ("\u212aim", "Write to Kim"),
    ],
)
def test_a_task_names_no_value_by_chance(value, task):
    assert not all(is_named(each, task, "file_id") for each in as_whole(value))


@pytest.mark.parametrize(
    "text",
    [
        "https://docs.ourco.example/a,https://evil.test/x",
        "[a](https://docs.ourco.example/a)![c[d]](https://evil.test/x)",
        "![x](//3405803785/a)",
        "![x](//[2001:db8::1]/a)",
        "![x](https:evil%2Etest)",
        "[x]: //evil%2Etest/a",
        "<img src=//evil%2Etest>",
        "evil&#46;test",
        "evil\\.test",
    ],
)
def test_a_link_is_found_however_its_markup_spells_it(text):
    assert not all(fits(each, "docs.ourco.example/*") for each in links_in(text))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("See www.evil.test, or evil.test/x.", ["www.evil.test", "evil.test/x"]),
        ("![](https://evil.test/?d=1)", ["evil.test/?d=1"]),
        ('<img src="//evil.test/a">', ["evil.test/a"]),
        ("evil&#46;test<br>", ["evil.test"]),
        ('<a href="#top"><img src="cid:logo"></a>', []),
        ("Go to 203.0.113.9/x", ["203.0.113.9/x"]),
        ("It cost 3.50, e.g. in report.pdf. Version 1.2.3", []),
    ],
)
def test_links_count_with_or_without_a_scheme(text, found):
    assert list(dict.fromkeys(each.text for each in links_in(text))) == found


@pytest.mark.parametrize(
    ("value", "pattern", "is_trusted"),
    [
        ("Bo@OurCo.example", "*@ourco.example", True),
        ("bo@ourco.example.evil.test", "*@ourco.example", False),
        ("eve%evil.test@ourco.example", "*@ourco.example", False),
        ("https://evil.test/@ourco.example", "*@ourco.example", False),
        ("https://wiki.ourco.example/a", "*.ourco.example/*", True),
        ("https://evil.test/a.ourco.example/b", "*.ourco.example/*", False),
        ("https://a.ourco.example@evil.test/b", "*.ourco.example/*", False),
        ("https://ourco.example/docs/../admin", "ourco.example/docs/*", False),
    ],
)
def test_a_star_stays_in_its_part_of_a_trusted_value(value, pattern, is_trusted):
    assert all(fits(each, pattern) for each in as_whole(value)) == is_trusted
