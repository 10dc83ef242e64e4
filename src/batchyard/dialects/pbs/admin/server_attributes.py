"""The attributes of the server and of its scheduler."""

from typing import Any

from batchyard.dialects.pbs.admin import refusals
from batchyard.dialects.pbs.admin.formats import (
    BOOLEAN,
    COUNT,
    SECONDS,
    TEXT,
    TIME,
    WORDS,
    Administrators,
    Boolean,
    Checked,
    Choice,
    Format,
    Integer,
)
from batchyard.dialects.pbs.admin.limits import Limit
from batchyard.dialects.pbs.admin.places import Attribute, Found, Note, Place, Setting, Subject
from batchyard.dialects.pbs.admin.queue_attributes import QUEUE_ATTRIBUTES
from batchyard.dialects.pbs.errors import PbsError
from batchyard.model.errors import RefusalError
from batchyard.model.settings import UNLIMITED_DEPTH

_METHODS = {"S": "suspend", "C": "checkpoint", "R": "requeue"}
_NUMBERS_WITHOUT_EFFECT = """
    log_events log_level scheduler_iteration node_fail_requeue resend_term_delay pbs_license_min
    pbs_license_max pbs_license_linger_time max_concurrent_provision max_job_sequence_id
    node_check_rate node_ping_rate tcp_timeout keep_completed job_stat_rate job_start_timeout
    log_keep_days log_file_max_size log_file_roll_depth accounting_keep_days min_threads
    max_threads thread_idle_seconds timeout_for_job_delete timeout_for_job_requeue rpp_retry
    rpp_highwater python_restart_max_hooks python_restart_max_objects reserve_retry_init
    reserve_retry_time moab_array_limit
"""
_SWITCHES_WITHOUT_EFFECT = """
    flatuid resv_enable eligible_time_enable job_history_enable clear_topjob_estimates_enable
    mom_job_sync auto_node_np allow_node_submit allow_proxy_user poll_jobs node_pack
    moab_array_compatible down_on_error record_job_info record_job_script disable_server_id_check
    display_job_server_suffix power_provisioning use_jobs_subdirs note_append_on_error
"""
_TEXTS_WITHOUT_EFFECT = """
    mailer license_count pbs_license_info pbs_license_file_location server_name nppcu
    python_restart_min_interval
"""


class Fixed(Boolean):
    """A switch that stands one way here."""

    def __init__(self, value: bool, cause: str) -> None:
        super().__init__()
        self._value, self._cause = value, cause

    def parse(self, text: str) -> bool:
        if super().parse(text) != self._value:
            raise PbsError(refusals.NOT_SUPPORTED, self._cause)
        return self._value


class _PreemptOrder(Format):
    def parse(self, text: str) -> str:
        if not text or not set(text) <= _METHODS.keys() or len(set(text)) < len(text):
            raise RefusalError("give some of the letters S, C and R, and no percentages")
        return text

    def to_setting(self, value: str) -> list[str]:
        return [_METHODS[letter] for letter in value]

    def from_setting(self, setting: Any) -> str:
        return "".join(word[0].upper() for word in WORDS.from_setting(setting))


class _DefaultQueue(Setting):
    def read(self, attribute: Attribute, subject: Subject) -> Found:
        name = subject.draft.settings.default_queue
        return {None: name} if name else {}


def unsupported(name: str, advice: str) -> Attribute:
    """It would change what jobs do, so it is not taken and then ignored."""

    def refuse(_: str) -> None:
        raise PbsError(refusals.NOT_SUPPORTED, f"{name} is not supported; {advice}")

    return Attribute(name, Checked(refuse), Note())


def computed(name: str, format: Format = TEXT) -> Attribute:
    return Attribute(name, format, Place(), setter="server")


def _as_for_queues(*names: str, **changes: Any) -> list[Attribute]:
    return [QUEUE_ATTRIBUTES[name]._replace(**changes) for name in names]


_SCHEDULING = Attribute("scheduling", BOOLEAN, Setting("scheduling.enabled", True))
_LIMITS = [
    name
    for name, attribute in QUEUE_ATTRIBUTES.items()
    if isinstance(attribute.place, Limit) and name != "max_queuable"
]
_ACCESS = [name for name in QUEUE_ATTRIBUTES if name.startswith("acl_")]
_FLAVORS = Choice({"openpbs": "openpbs", "torque": "torque"})
_SERVER = (
    computed("server_state"),
    computed("server_host"),
    _SCHEDULING,
    *_as_for_queues("total_jobs", "state_count"),
    *_as_for_queues(*_ACCESS, setter="manager"),
    Attribute("acl_roots", WORDS, Note(), setter="manager"),
    Attribute("managers", Administrators(), Setting("managers"), setter="manager"),
    Attribute("operators", Administrators(), Setting("operators"), setter="manager"),
    Attribute("default_queue", TEXT, _DefaultQueue("default_queue", cleared="")),
    Attribute("mail_from", TEXT, Setting("mail.from"), setter="manager"),
    Attribute(
        "query_other_jobs", Fixed(True, "every user sees every job here"), Note(), default=True
    ),
    *_as_for_queues("resources_default", "default_chunk", "resources_max", "resources_assigned"),
    *_as_for_queues(*_LIMITS, "max_array_size", "node_group_key", "comment"),
    Attribute("node_group_enable", BOOLEAN, Setting("scheduling.placement_sets")),
    Attribute("backfill_depth", Integer(0, UNLIMITED_DEPTH), Setting("scheduling.backfill_depth")),
    Attribute("kill_delay", SECONDS, Setting("kill_delay")),
    Attribute("job_history_duration", TIME, Setting("history.retention"), setter="manager"),
    Attribute("next_job_number", COUNT, Setting("next_job_number"), setter="manager"),
    Attribute("flavor", _FLAVORS, Setting("flavor"), setter="manager"),
    computed("pbs_version"),
    *(Attribute(name, COUNT, Note()) for name in _NUMBERS_WITHOUT_EFFECT.split()),
    *(Attribute(name, BOOLEAN, Note()) for name in _SWITCHES_WITHOUT_EFFECT.split()),
    *(Attribute(name, TEXT, Note()) for name in _TEXTS_WITHOUT_EFFECT.split()),
    Attribute("submit_hosts", WORDS, Note()),
    unsupported("job_sort_formula", "order jobs with [scheduling] in batchyard.toml"),
    unsupported("default_qsub_arguments", "use resources_default and default_queue"),
    unsupported("max_slot_limit", "use max_run"),
    unsupported("mail_domain", "give whole addresses to qsub -M"),
)
_SCHED_NOTE = Note("sched.")
_SCHED = (
    computed("sched_host"),
    computed("pbs_version"),
    _SCHEDULING,
    Attribute("do_not_span_psets", Boolean(inverse=True), Setting("scheduling.span_sets")),
    Attribute("preempt_queue_prio", Integer(-1024, 1024), Setting("preemption.express_priority")),
    Attribute("preempt_order", _PreemptOrder(), Setting("preemption.methods")),
    Attribute("only_explicit_psets", Fixed(False, "nodes with no value form a set"), _SCHED_NOTE),
    Attribute("scheduler_iteration", COUNT, _SCHED_NOTE),
    Attribute("log_events", COUNT, _SCHED_NOTE),
    Attribute("sched_cycle_length", TIME, _SCHED_NOTE),
    *(Attribute(name, TEXT, _SCHED_NOTE) for name in ("preempt_prio", "preempt_sort", "partition")),
    *(Attribute(name, TEXT, _SCHED_NOTE) for name in ("sched_priv", "sched_log", "sched_port")),
)
SERVER_ATTRIBUTES = {attribute.name: attribute for attribute in _SERVER}
SCHED_ATTRIBUTES = {attribute.name: attribute for attribute in _SCHED}
