"""Finding what is to blame for an exception in a turn, so that all other work can go on."""

from duebell.engine.core.inbox import Command
from duebell.engine.core.rotation import Rotation
from duebell.engine.meters import Meters
from duebell.errors import DuebellError
from duebell.logs import log, log_fault
from duebell_storage.protocol import Damaged

_PAUSE_S = 0.5


class Faults:
    def __init__(self, rotation: Rotation, meters: Meters) -> None:
        self._rotation = rotation
        self._meters = meters
        self.isolated_turns = 0
        """For this many turns commands run one at a time, because any of the next few may be at fault."""

    def note_success(self) -> None:
        self.isolated_turns = max(0, self.isolated_turns - 1)

    def blame(self, error: Exception, working_on: object, commands: list[Command[object]]) -> float:
        """The turn is about to be undone. Returns how many seconds to wait before the next."""
        if isinstance(working_on, Command) and isinstance(error, DuebellError):
            working_on.reply(error)
            return 0
        if working_on is None and len(commands) == 1:
            working_on = commands[0]
        self._meters.faults += 1
        queue = working_on.queue if isinstance(working_on, Command) else working_on
        if isinstance(error, Damaged):
            log.error("a turn met damage, and was undone", cause=(answer := str(error)), queue=queue)
            if error.is_set_aside:
                return 0
        else:
            log_fault("a turn met a fault, and was undone", error, queue=queue)
            answer = "Duebell met a fault of its own; its log has the details"
        if isinstance(working_on, Command):
            self.isolated_turns = 0
            working_on.reply(DuebellError(answer))
        elif isinstance(working_on, str):
            self._rotation.suspend(working_on)
        elif commands:
            self.isolated_turns = 2 * len(commands)  # The two lanes alternate.
        else:
            return _PAUSE_S
        return 0
