"""Resources as qmgr names them, and the format of each."""

from typing import NamedTuple

from batchyard.dialects.pbs import errors, resource_names
from batchyard.dialects.pbs.admin import formats, refusals
from batchyard.dialects.pbs.admin.formats import Format
from batchyard.dialects.pbs.errors import PbsError
from batchyard.model.errors import suggestion
from batchyard.model.resources import BUILT_IN, OF_CHUNKS
from batchyard.model.settings import Settings

_NATIVE_NAMES = resource_names.NATIVE_NAMES | {name: name for name in ("nodes", "arch", "host")}
_SYNONYMS = {"procct": "ncpus", "procs": "ncpus", "gpus": "ngpus", "vnode": "host"}
_UNSUPPORTED = ("place", "select", "ompthreads", "nice", "software", "soft_walltime", "aoe")
_FORMATS: dict[str, Format] = {
    "count": formats.COUNT,
    "float": formats.FLOAT,
    "size": formats.SIZE,
    "duration": formats.TIME,
    "flag": formats.BOOLEAN,
}


class Resource(NamedTuple):
    name: str
    native: str
    type: str
    in_chunks: bool

    @property
    def format(self) -> Format:
        return _FORMATS.get(self.type, formats.TEXT)


def is_built_in(name: str) -> bool:
    return name in _NATIVE_NAMES or name in BUILT_IN or name in (*_SYNONYMS, *_UNSUPPORTED, "jobs")


def look_up(name: str, settings: Settings) -> Resource | None:
    folded = _SYNONYMS.get(name.lower(), name.lower())
    if native := _NATIVE_NAMES.get(folded):
        return Resource(folded, native, BUILT_IN[native], native in OF_CHUNKS)
    if declared := settings.resources.get(name):
        return Resource(name, name, declared.type, declared.on_nodes)
    for node in settings.nodes.values():
        if name in node.resources:
            return Resource(name, name, "count", True)
        if name in node.attributes:
            return Resource(name, name, "words", True)
        if name in node.features:
            return Resource(name, name, "flag", True)
    return None


def find(name: str, settings: Settings) -> Resource:
    if found := look_up(name, settings):
        return found
    if name.lower() in _UNSUPPORTED:
        raise PbsError(refusals.NOT_SUPPORTED, f"{name} can be asked for by a job, not set here")
    hint = suggestion(name, [*_NATIVE_NAMES, *settings.resources]) or "; create it first"
    raise PbsError(errors.UNKNOWN_RESOURCE, f"there is no resource {name[:80]}{hint}")


def of_setting(native: str, setting: object, settings: Settings) -> Resource:
    """For a value that is set already: an undeclared name is a feature or a node's own."""
    guess = "flag" if isinstance(setting, bool) else "count" if isinstance(setting, int) else "text"
    return look_up(resource_names.pbs_name(native), settings) or Resource(
        native, native, guess, True
    )
