"""The HOST:PORT of a `--listen` flag."""

import re

from shim.model.errors import UserError


def parse_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?([^][\s/]+?)\]?:([0-9]{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise UserError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:9080")
    return match[1], int(match[2])
