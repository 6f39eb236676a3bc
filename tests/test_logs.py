"""Users' text in the log."""

import logging

import pytest

from shim.runtime import logs


@pytest.mark.parametrize("formatter", [logs._Text, logs._Json])
def test_control_characters_stay_text_in_a_message_and_in_a_traceback(formatter):
    error = ValueError("in\x1b[2J\u202e")
    record = logging.LogRecord("shim", logging.ERROR, "", 0, "pod %s", ("a\nb\x9b",), (ValueError, error, None))
    text = formatter().format(record)
    assert "a\\nb" in text and "[2J\\u202e" in text
    assert all(line.isprintable() for line in text.split("\n"))
