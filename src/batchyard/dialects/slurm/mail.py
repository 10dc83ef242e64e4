"""`--mail-type` and `--mail-user`."""

from batchyard.dialects.addresses import parse_addresses
from batchyard.dialects.slurm.choices import Choices
from batchyard.dialects.slurm.values import one_of
from batchyard.model.errors import RefusalError
from batchyard.model.request import Mail, MailOn

_TYPES = {
    "NONE": MailOn.NEVER,
    "BEGIN": MailOn.START,
    "END": MailOn.END,
    "FAIL": MailOn.FAILURE,
    "REQUEUE": MailOn.REQUEUE,
    "INVALID_DEPEND": MailOn.ABORT,
    "ALL": MailOn.START | MailOn.END | MailOn.FAILURE | MailOn.REQUEUE | MailOn.ABORT,
    "ARRAY_TASKS": MailOn.EACH_MEMBER,
    "TIME_LIMIT": MailOn.ABORT,
}
_WITHOUT_EFFECT = ("STAGE_OUT", "TIME_LIMIT_90", "TIME_LIMIT_80", "TIME_LIMIT_50")


def read_mail(choices: Choices) -> Mail | None:
    words: list[str] = choices.read("--mail-type", _parse_types, [])
    if idle := [word for word in words if word not in _TYPES]:
        choices.note("--mail-type", f"no mail is sent for {','.join(idle)[:80]}")
    events = MailOn.NEVER
    for word in words:
        events |= _TYPES.get(word, MailOn.NEVER)
    if not events & ~MailOn.EACH_MEMBER:
        return None
    try:
        user = choices.text("--mail-user").strip()
        return Mail(events, parse_addresses(user) if user else ())
    except RefusalError as error:
        # Slurm does not check it, and templates with a placeholder here must still run.
        choices.note("--mail-user", f"{error.message}, so no mail is sent")
        return None


def _parse_types(text: str) -> list[str]:
    # Slurm takes a list in which it knows at least one word, and real scripts lean on that.
    words, known = text.upper().split(","), [*_TYPES, *_WITHOUT_EFFECT]
    if set(known).isdisjoint(words):
        one_of(known)(words[0])
    return words
