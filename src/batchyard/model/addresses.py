"""Mail addresses: only the plain form, which no mailer takes for an option, a file or a pipe."""

import re

from batchyard.model.errors import RefusalError

_LONGEST = 254
# No group is possessive: Python 3.11.2 lets one keep what a failed round has consumed.
_ADDRESS = r"(?a)\w[\w+='-]*+(?:\.[\w+='-]++)*(?:@\w[\w-]*+(?:\.\w[\w-]*+)*)?"


def is_address(text: str) -> bool:
    return len(text) <= _LONGEST and re.fullmatch(_ADDRESS, text) is not None


def check_address(text: str) -> str:
    if not is_address(text):
        raise RefusalError(f"{text[:80]!r} is not a mail address such as ann or ann@example.org")
    return text
