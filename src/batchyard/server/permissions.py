"""Who is calling, and the one table of what each may do."""

import os
from enum import Enum, IntEnum

from msgspec import Struct

from batchyard.model.errors import Code, RefusalError
from batchyard.model.job import Job, Owner
from batchyard.model.settings import Settings


class Role(IntEnum):
    USER = 0
    OPERATOR = 1
    MANAGER = 2


class Action(Enum):
    """What to call it, the role needed for one's own job, and for another's or the instance."""

    CANCEL = ("cancel", Role.USER, Role.OPERATOR)
    SIGNAL = ("signal", Role.USER, Role.OPERATOR)
    HOLD = ("hold or release", Role.USER, Role.OPERATOR)
    SYSTEM_HOLD = ("set or lift a system hold on", Role.OPERATOR, Role.OPERATOR)
    READ_PRIVATE = ("read the script or environment of", Role.USER, Role.MANAGER)
    MANAGE = ("manage", Role.MANAGER, Role.MANAGER)


class Principal(Struct, frozen=True):
    owner: Owner
    home: str
    shell: str

    def role(self, settings: Settings) -> Role:
        if self.owner.uid in (0, os.geteuid()) or self.owner.user in settings.managers:
            return Role.MANAGER
        return Role.OPERATOR if self.owner.user in settings.operators else Role.USER

    def may(self, action: Action, settings: Settings, job: Job | None = None) -> bool:
        _, for_own, for_others = action.value
        own = job is not None and job.owner.uid == self.owner.uid
        return bool(self.role(settings) >= (for_own if own else for_others))

    def require(self, action: Action, settings: Settings, job: Job | None = None) -> None:
        if not self.may(action, settings, job):
            subject = f"job {job.id} of {job.owner.user}" if job else "this instance"
            cause = f"{self.owner.user} may not {action.value[0]} {subject}"
            raise RefusalError(cause, Code.FORBIDDEN)
