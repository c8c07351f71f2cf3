import pytest

from streamgen.core.wording import explain, printable


def reason(value, low=None, high=None, **rest):
    return {"field": "f", "value": value, "low": low, "high": high, "share": 1.0} | rest


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (reason(9.1, 1.8, 2.3), "f 9.1, expected 1.8 to 2.3"),
        (reason(2.3012, 1.8, 2.3), "f 2.301, expected 1.8 to 2.3"),
        (
            reason(1.7e9 + 90, 1.7e9, 1.7e9 + 8),
            "f 1,700,000,090, expected 1,700,000,000 to 1,700,000,008",
        ),
        (reason(3e-9, 1e-9, 2e-9), "f 3e-09, expected 1e-09 to 2e-09"),
        (reason(None, aspect="missing"), "f is missing"),
        (reason(5.0, 0.0, 0.0), "f 5, expected 0"),
        (reason(5.0, expected=1.0), "f 5, expected about 1"),
        (reason(5.0, 1, 2, aspect="relation"), "f 5, expected 1 to 2 given the other fields"),
        (reason("x", aspect="relation"), "f “x”, odd given the other fields"),
        (reason("x", expected="x", aspect="rare category"), "f “x”, which is rare"),
        (
            reason("x", expected="y", aspect="frequency"),
            "f “x”, lately far more frequent (usually “y”)",
        ),
        (reason("x", expected="x", aspect="stuck"), "f “x”, unchanged for unusually long"),
        (reason(1234567.0, 1, 3, aspect="stuck"), "f stuck at 1234567"),
        (reason(2.0, 1 - 1e-9, 1 + 1e-9), "f 2, expected 1"),
        (reason(2.0, 1, 3, aspect="volatility"), "f 2, lately much calmer or jumpier than usual"),
        (reason(2.5, 1, 3, expected=2.0), "f 2.5, expected about 2"),
        (reason(2.0, expected=2.0), "f 2"),
        (reason(5.0, 1, 2, aspect="date"), "f 5, expected 1 to 2 on this day"),
        (reason(8.0, 7 - 3e-10, 7 + 9e-10), "f 8, expected 7"),
        (
            reason(1564475392.0, 311219125, 676110447),
            "f 1,564,475,392, expected 310,000,000 to 680,000,000",
        ),
        (
            reason(300.0, 240, 410, average=31.2, seconds=21_600),
            "f averaged 31 over 6 h, usually 240 to 410",
        ),
        (
            reason(9e6, rate={"value": 30, "expected": 10, "low": 9, "high": 11, "per": "second"}),
            "f rate 30/s, expected 9 to 11/s",
        ),
        (
            reason(9e6, rate={"value": 0.5, "expected": 0.1, "per": "second"}),
            "f rate 30/min, expected about 6/min",
        ),
        (
            reason(2.5, 1, 3, expected=2.0, aspect="time of day"),
            "f 2.5, expected about 2 at this time of day",
        ),
        (
            reason("x", expected="y", aspect="new category"),
            "f “x”, never seen before (usually “y”)",
        ),
    ],
)
def test_words(entry, words):
    assert explain({"explanation": [entry]}) == words


def test_minor_reasons_are_left_out():
    entries = [reason(value, 0, 1, share=share) for value, share in [(5, 0.6), (4, 0.3), (3, 0.1)]]
    assert explain({"explanation": entries}) == "f 5, expected 0 to 1; f 4, expected 0 to 1"


def test_only_control_characters_are_escaped():
    assert printable("C:\\é \x1b[2J\n") == r"C:\é \x1b[2J\n"
