"""The forms of a Kubernetes object's name and of a label's."""

import re

NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
_LABEL_KEY = re.compile(f"({NAME.pattern}/)?[A-Za-z0-9]([-._A-Za-z0-9]{{0,61}}[A-Za-z0-9])?")


def is_label_key(text: str) -> bool:
    return _LABEL_KEY.fullmatch(text) is not None
