"""Which lines share a template, and what a template hides."""

import pytest

from streamgen.pipeline.events.forms import LONGEST_LINE, form_of
from streamgen.pipeline.logs.templates import LONGEST_QUOTE, MOST_TEMPLATES, Templates
from tests.pipeline.logs.services import words


def texts(*lines):
    templates = Templates()
    found = [templates.find(form_of(line), 0.0)[0] for line in lines]
    return [template.text for template in found]


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        ("took 5 ms", "took 12.75 s", "took <*>"),
        ("took 5 (80 ms) in all", "took 6 (1 s) in all", "took <*> (<*>) in all"),
        ("peer 10.0.0.7:443 left", "peer fe80::1 left", "peer <*> left"),
        ("\x1b[1;31mcafe\u0301\x1b[0m closed", "caf\xe9\xa0closed", "caf\xe9 closed"),
        ("job 3f2a-99c1 done", "job deadbeef-cafe done", "job <*> done"),
        (
            "replicas [1, 2, 3] are in sync",
            "replicas [4] are in sync",
            "replicas [<*>] are in sync",
        ),
        ("read /etc/hosts twice", "read /temp/a.txt twice", "read <*> twice"),
        ("mail to ann@example.org sent", "mail to bo@example.com sent", "mail to <*> sent"),
        ("open with mode=fast now", "open with mode=slow now", "open with mode=<*> now"),
        ('lock tag="View Lock" held', 'lock tag="radio" held', 'lock tag="<*>" held'),
        ("sent (key=a,to=b) ok", "sent (key=c!d,to=e) ok", "sent (key=<*>,to=<*>) ok"),
        ('n=1 msg="Disk is full"', 'n=2 msg="Disk is full"', 'n=<*> msg="Disk is full"'),
        ("unpacked the libc6:all well", "unpacked the perl:all well", "unpacked the <*>:all well"),
        ('{"key":1,"to":"sent"}', '{"key":2,"to":"sent"}', '{"key":<*>,"to":"sent"}'),
        ("Invalid user ann from 10.0.0.1", "Invalid user bo from 10.0.0.2", None),
        ("cannot parse 'left' as a time", "cannot parse 'right' as a time", None),
        ("failed badly\n  at a.b(C:1)", "failed badly\n  at other.place(D:2)", "failed badly"),
    ],
)
def test_lines_that_differ_in_a_value_share_a_template(first, second, text):
    one, other = texts(first, second)
    assert one == other == (text or one)
    assert text or "<*>" in one


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("connection to db 7 established", "connection to db 7 refused"),
        ("state of task 7 is RUNNING", "state of task 7 is FAILED"),
        ("request for 7 threw TimeoutError", "request for 7 threw KeyError"),
        ("link of port 7 is up", "link of port 7 is down"),
    ],
)
def test_a_state_never_hides_in_another_line_s_template(usual, other):
    siblings = [f"{usual.rpartition(' ')[0]} {word}" for word in words(10)]
    *known, last = texts(usual, *siblings, other)
    assert last not in known
    assert last.endswith(other.split()[-1])


def test_a_name_may_have_the_shape_of_a_state():
    names = "ann", "test9", "ted", "BACKUP", "testing", "bo"
    assert set(texts(*(f"Invalid user {name} from 10.0.0.1" for name in names))) == {
        "Invalid user <*> from <*>"
    }


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "pair",
    [
        ("Failed password for ann from 10.0.0.1", "Failed none for ann from 10.0.0.1"),
        ("found 5 healthy replicas today", "found no healthy replicas today"),
        ("the user ann by request 7", "the user deleted by request 7"),
        ("got the action: app.intent.SCREEN_ON", "got the action: app.intent.SCREEN_OFF"),
    ],
)
def test_a_word_of_the_sentence_is_no_value(pair, order):
    assert len(set(texts(*pair[::order]))) == 2


def test_a_word_that_keeps_changing_is_found_to_vary():
    assert texts(*(f"loaded the {word} plugin" for word in words(8)))[-1] == "loaded the <*> plugin"


@pytest.mark.parametrize(
    "line",
    [
        "login with password: hunter failed",
        "login with token=hunter failed",
        "sent Authorization: Bearer hunter",
        'opened with api_key="hunter"',
        "connect to postgres://ann:hunter@db/main failed",
        "connect to postgres://ann:hunter!two@db/main failed",
        "login with password=big!hunter failed",
        "login with password=4#hunter,retries=3",
        'login with {"passphrase": "big bad hunter"} failed',
        'got "{\\"password\\":\\"hunter\\"}"',
        "login with :secret => 'big hunter'",
        "login with pwd: hunter failed",
        "ran backup --db-password hunter twice",
        "sent authorization: token hunter",
        "sent bearer big:hunter",
        'signed in as name="Ann hunter" today',
    ],
)
def test_a_secret_is_masked_at_first_sight(line):
    assert "hunter" not in texts(line)[0]


@pytest.mark.parametrize(
    "piece", ["a", "a ", "0", "a0-", "/", "é.", "\ud800", "=(", " ", "key=", "key:,", '="']
)
def test_only_the_start_of_a_huge_line_is_read(piece):
    line = piece * (1 << 20)
    assert form_of(line) == form_of(line[:LONGEST_LINE] + " and more")
    assert len(texts(line)[0]) <= LONGEST_QUOTE + 1


def test_lines_that_are_never_alike_push_out_only_each_other():
    templates, usual = Templates(), form_of("served order 7")
    for at, word in enumerate(words(5 * MOST_TEMPLATES)):
        assert templates.find(usual, at)[1] == (at == 0)
        assert templates.find(form_of(f"{word} came"), at)[1]
        assert len(templates.by_id) <= MOST_TEMPLATES
