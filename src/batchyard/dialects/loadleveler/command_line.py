"""What the commands share: ids, lists after a flag, help and the form of a complaint."""

from collections.abc import Collection, Iterable, Sequence

from batchyard.dialects.interface import Caller
from batchyard.dialects.options import Option, Options, Takes
from batchyard.model import indices
from batchyard.model.errors import RefusalError
from batchyard.model.references import Reference, parse_reference
from batchyard.model.text import printable


class CommandLine:
    def __init__(
        self,
        name: str,
        operands: str,
        options: Iterable[Option],
        lists: Collection[str] = (),
        unsupported: Collection[str] = (),
    ) -> None:
        """`lists` are the flags that take several words, as in `-u ann bob`."""
        self._name, self._operands = name, operands
        self._lists, self._unsupported = lists, unsupported
        self._options = Options(
            [
                *options,
                *(Option(flag, Takes.OPTIONAL_VALUE) for flag in unsupported),
                Option("-H -? --help", Takes.NOTHING, "show this help"),
            ]
        )

    def parse(self, words: Sequence[str]) -> tuple[dict[str, list[str]], list[str]]:
        """The values of each flag that is present, then the operands."""
        found, operands = self._options.parse(self._with_flags_repeated(words))
        flags: dict[str, list[str]] = {}
        for flag, value in found:
            if flag in self._unsupported:
                raise RefusalError(f"option {flag} is not supported")
            names = value.replace(",", " ").split()
            if flag in self._lists and not names:
                raise RefusalError(f"option {flag} needs a name")
            flags.setdefault(flag, []).extend(map(printable, names))
        return flags, operands

    def help(self) -> str:
        return f"Usage: {self._name} [options] {self._operands}\n{self._options.help()}"

    def complain(self, caller: Caller, message: str) -> None:
        caller.write_error(f"{self._name}: {printable(message)}\n")

    def _with_flags_repeated(self, words: Sequence[str]) -> list[str]:
        """A list goes on until a flag or a job id."""
        repeated: list[str] = []
        for word in words:
            in_list = len(repeated) > 1 and repeated[-2] in self._lists
            if in_list and not word.startswith("-") and not _is_id(word):
                repeated.append(repeated[-2])
            repeated.append(word)
        return repeated


def parse_ids(words: Iterable[str]) -> list[Reference]:
    """One reference for each job, so that the steps named in it are acted on together."""
    by_job: dict[int, list[Reference]] = {}
    for reference in map(parse_reference, words):
        by_job.setdefault(reference.job, []).append(reference)
    return [_merged(references) for references in by_job.values()]


def _merged(references: list[Reference]) -> Reference:
    job = references[0].job
    if not all(reference.members for reference in references):
        return Reference(job)
    members = ",".join(indices.describe(reference.members) for reference in references)
    return Reference(job, indices.parse(members))


def _is_id(word: str) -> bool:
    try:
        parse_reference(word)
    except RefusalError:
        return False
    return True
