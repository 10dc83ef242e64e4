"""Edits of the settings that are worked out here, and then sent to the server together."""

from typing import Any

from batchyard.client.session import Session
from batchyard.model.settings import Settings
from batchyard.model.views import Edit, Key
from batchyard.settings.draft import Draft
from batchyard.settings.files import SettingsFile
from batchyard.settings.layers import Layers


class Rehearsal:
    """A copy of an instance's settings, or with no session those of a new one.

    It knows nothing of the caller's rights or of jobs, for which the server may yet refuse an edit.
    """

    def __init__(self, session: Session | None = None) -> None:
        layers = Layers(SettingsFile(""), session.setting_values() if session else {})
        settings = session.effective_settings() if session else layers.resolve()
        self._draft = Draft(layers, settings, lambda key: None, lambda part: False)
        self.edits: list[Edit] = []

    @property
    def settings(self) -> Settings:
        return self._draft.settings

    def values(self, *prefix: str) -> dict[Key, Any]:
        return self._draft.values(*prefix)

    def apply(self, edit: Edit) -> None:
        self._draft.apply(edit)
        self.edits.append(edit)
