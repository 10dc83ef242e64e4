"""Which objects a directive is about."""

from collections.abc import Callable

from batchyard.dialects.pbs.admin import refusals
from batchyard.dialects.pbs.admin.language import Directive
from batchyard.dialects.pbs.admin.site import ATTRIBUTES, Site
from batchyard.dialects.pbs.errors import PbsError


class Selection:
    """Remembers what `active` chose. `check_server` refuses a server that is not this one."""

    def __init__(self, check_server: Callable[[str], object]) -> None:
        self._check_server = check_server
        self._active: dict[str, list[str]] = {}

    def names(self, site: Site, directive: Directive) -> list[str] | None:
        """`None` if it names none and none is active. Empty for `active`, which ends here."""
        verb, kind = directive.verb, directive.kind
        if kind not in ATTRIBUTES or verb in ("import", "export"):
            raise PbsError(refusals.NOT_SUPPORTED, "hooks are not supported")
        if kind == "server":
            for name in directive.names:
                self._check_server(name.rpartition("@")[2])
        if kind == "sched" and set(directive.names) - {"default", "@default"}:
            cause = "the one scheduler, default, serves every partition"
            raise PbsError(refusals.NOT_SUPPORTED, cause)
        if kind in ("server", "sched"):
            return [] if verb == "active" else site.names(kind)
        names: dict[str, None] = {}
        for word in directive.names:
            name, _, server = word.partition("@")
            self._check_server("" if server == "active" else server)
            names.update(dict.fromkeys([name] if name else site.names(kind)))
        if verb == "active":
            for name in names:
                site.require(kind, name)
            self._active[kind] = list(names) or self._active.get(kind, [])
            return []
        if directive.names:
            return list(names)
        if kind == "resource" and verb in ("list", "print"):
            return site.names(kind)
        return self._active.get(kind) or None
