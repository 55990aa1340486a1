import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from isoscape.samples.angles import parse_degrees


@pytest.mark.parametrize(
    "text",
    [
        "-3.51",
        "\u22123,51",
        "3.51 S",
        "3.51°s",
        "S3°30'36\"",
        "3º30\u201936\u201d S",
        "3° 30\u2032 36\u2033 S",
        "3°30'36''S",
        "-3:30:36",
        "3 30 36 S",
        "-3d30m36s",
        "S 03°30.6'",
        "-3.51e0",
    ],
)
def test_notations(text):
    assert parse_degrees(text, "NS") == pytest.approx(-3.51)


def test_seconds_are_not_south_and_zero_keeps_its_sign():
    assert parse_degrees("3d30m36s", "NS") == pytest.approx(3.51)
    assert parse_degrees("-0°30'", "EW") == -0.5


@pytest.mark.parametrize("text", ["", "3 W", "-3 N", "N 3 S", "3°75'", "3.5°30'", "3.5.1", "ca. 3"])
def test_refused(text):
    assert math.isnan(parse_degrees(text, "NS"))


@given(st.integers(0, 179), st.integers(0, 59), st.integers(0, 5999), st.sampled_from("EW"))
def test_degrees_minutes_seconds(degrees, minutes, hundredths, letter):
    angle = degrees + minutes / 60 + hundredths / 360_000
    parsed = parse_degrees(f"{degrees}°{minutes:02}'{hundredths / 100:05.2f}\"{letter}", "EW")
    assert parsed == pytest.approx(angle if letter == "E" else -angle)
