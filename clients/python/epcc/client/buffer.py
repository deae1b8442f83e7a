"""The actions that the robot has not executed yet, indexed by step."""

from epcc.v1.arrays import Floats
from epcc.v1.limits import Envelope


class ActionBuffer:
    """Whatever is put in, what comes out is within the envelope, and a step without a plan holds still."""

    def __init__(self, envelope: Envelope, last: Floats) -> None:
        self.step = 0  # of the next action to execute
        self.last = last  # the action executed at the step before
        self.envelope = envelope
        self._planned: dict[int, Floats] = {}
        self._committed_until = 0

    @property
    def has_plan(self) -> bool:
        return self.step in self._planned

    def insert(self, first_step: int, actions: Floats) -> None:
        """Take a chunk, apart from its steps that have passed or are committed."""
        start = max(self.step, self._committed_until, first_step)
        if start < first_step + len(actions):
            kept = {step: action for step, action in self._planned.items() if step < start}
            self._planned = kept | dict(enumerate(actions[start - first_step :], start))

    def commit(self, steps: int) -> list[Floats]:
        """Fix the next `steps` actions, or more if more are fixed already, and return them."""
        self._committed_until = max(self._committed_until, self.step + steps)
        actions = [self.last]
        for step in range(self.step, self._committed_until):
            actions.append(self.envelope.follow(actions[-1], self._planned.get(step)))
        return actions[1:]

    def pop(self) -> Floats:
        self.last = self.envelope.follow(self.last, self._planned.pop(self.step, None))
        self.step += 1
        return self.last
