"""`-m` and `-M`: when a job sends mail, and to whom."""

import re

from batchyard.dialects.addresses import parse_addresses
from batchyard.dialects.pbs.choices import Choices
from batchyard.model.errors import RefusalError
from batchyard.model.request import Mail, MailOn

_POINTS = {
    "a": MailOn.ABORT,
    "b": MailOn.START,
    "e": MailOn.END,
    "f": MailOn.FAILURE,
    "j": MailOn.EACH_MEMBER,
}
DEFAULT_MAIL = Mail(MailOn.ABORT)


def read_mail(choices: Choices, is_array: bool, before: Mail = DEFAULT_MAIL) -> Mail:
    if "-m" not in choices and "-M" not in choices:
        return before
    events = choices.read("-m", _parse_points, before.events)
    if "-m" in choices and events & MailOn.EACH_MEMBER and not is_array:
        raise choices["-m"].refusal("j is for the subjobs of an array")
    return Mail(events, choices.read("-M", parse_addresses, before.addresses))


def mail_points(mail: Mail | None) -> str:
    events = int(mail.events) if mail else 0
    return "".join([letter for letter, point in _POINTS.items() if events & int(point)]) or "n"


def _parse_points(text: str) -> MailOn:
    if not re.fullmatch("[np]|[abefj]{1,5}", text.lower()) or text.lower() == "j":
        raise RefusalError("it must be n, or letters from abe, to which an array may add j")
    return MailOn(sum(_POINTS.get(letter, 0) for letter in set(text.lower())))
