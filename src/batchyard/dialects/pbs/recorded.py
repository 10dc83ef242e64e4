"""Options that are checked and kept on the job but steer nothing, and those that are refused."""

import re

from msgspec import Struct

from batchyard.dialects.origin import Origin
from batchyard.dialects.pbs import errors
from batchyard.dialects.pbs.choices import Choices
from batchyard.dialects.pbs.errors import Wording
from batchyard.model.errors import suggestion
from batchyard.model.text import printable


class _Recorded(Struct, frozen=True):
    attribute: str
    pattern: str
    expected: str
    note: str = ""
    unless: str = ""
    """The value that asks for what happens anyway, and so needs no note."""


_ADDRESS = r"[\w.+%='-]{1,256}(?:@[\w.-]{1,256})?"
_NO_MAIL = "no mail is sent"
_NO_EFFECT = "has no effect here"
_RECORDED = {
    "-P": _Recorded("project", r".{1,256}", "the name of a project"),
    "-m": _Recorded("Mail_Points", "[np]|[abefj]{1,5}", "n, or letters from abej", _NO_MAIL, "n"),
    "-M": _Recorded(
        "Mail_Users", f"{_ADDRESS}(?:,{_ADDRESS}){{0,99}}", "a list of mail addresses", _NO_MAIL
    ),
    "-c": _Recorded("Checkpoint", r"[\w=,/.-]{1,256}", "a checkpoint rule", _NO_EFFECT, "n"),
    "-b": _Recorded("", "[0-9]{1,9}", "a number of seconds", _NO_EFFECT),
    "-W group_list": _Recorded("group_list", r"\S{1,1024}", "a list of groups", _NO_EFFECT),
    "-W run_count": _Recorded("", "[0-9]{1,9}", "a number", _NO_EFFECT),
    "-W x": _Recorded("", ".+", "a Moab extension", _NO_EFFECT),
    "-W sandbox": _Recorded("", "home", "HOME; a private sandbox is not supported"),
}
_UNSUPPORTED = {
    "-I": "interactive jobs",
    "-X": "interactive jobs",
    "-x": "interactive jobs",
    "-D": "root directories for jobs",
    "-L": "NUMA task requests",
    "-T": "prologue and epilogue scripts",
    "-R": "rules for removing output",
    "-W stagein": "staged files",
    "-W stageout": "staged files",
}
_ATTRIBUTES = ("depend", "block", "umask", "max_run_subjobs")


def refuse_unsupported(choices: Choices, origin: Origin) -> None:
    for key, choice in choices.items():
        if key in _UNSUPPORTED:
            wording = Wording(f"{key} is not supported", errors.USAGE.number)
            raise choice.refusal(f"{_UNSUPPORTED[key]} are not supported", wording)
        if key.startswith("-W ") and key[3:] not in _ATTRIBUTES and key not in _RECORDED:
            others = [known[3:] for known in (*_RECORDED, *_UNSUPPORTED) if " " in known]
            nearest = suggestion(key[3:], [*_ATTRIBUTES, *others])
            wording = errors.UNDEFINED_ATTRIBUTE.about(key[3:])
            raise choice.refusal(f"there is no such attribute{nearest}", wording)
    if "-u" in choices and choices.text("-u").partition("@")[0] != origin.user:
        raise choices["-u"].refusal("a job runs as the user who submits it", errors.BAD_USER)


def record(choices: Choices) -> dict[str, str]:
    """The job's attributes for these options."""
    attributes = {}
    for key, choice in choices.items():
        if rule := _RECORDED.get(key):
            if not re.fullmatch(rule.pattern, choice.value, re.IGNORECASE):
                raise choice.refusal(f"it must be {rule.expected}")
            if rule.note and choice.value.lower() != rule.unless:
                choices.note(choice, rule.note)
            if rule.attribute:
                attributes[rule.attribute] = printable(choice.value)
    for key, name in (("-j", "Join_Path"), ("-k", "Keep_Files"), ("-m", "Mail_Points")):
        if key in choices:
            attributes[name] = printable(choices.text(key).lower())
    if "-S" in choices:
        attributes["Shell_Path_List"] = printable(choices.text("-S"))
    return attributes
