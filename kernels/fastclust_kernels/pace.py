"""When a descent speeds up, turns back and stops. Python's descent and the compiled one share it.

Where clusters overlap, Lloyd's steps creep along the same line for hundreds of passes. So a descent
with momentum throws the centres *ahead* of the means, along the means' last move (Nesterov 1983).
It judges each pass by its *promise*: the cost that is left after the step to the means.
"""

import math

MOMENTUM = 0.95
"""Of the means' last move. Less overshoots more rarely, but stops in shallower minima."""
_HOPE = 10  # steps like the last in which to reach a rival: fewer give up some winners

AHEAD, PLAIN, BACK, SETTLED, LOST = range(5)
"""Go ahead of the means; to them; back to the last ones; to them and stop; or give up."""


def next_move(
    cost: float, gain: float, promised: float, was_ahead: bool, least_gain: float, rival: float
) -> int:
    """Judge a pass whose step would ``gain`` so much, after one that ``promised`` that cost.

    A step must save the share ``least_gain``, and be on course to get below the cost ``rival``.
    """
    progress, needed = promised - (cost - gain), least_gain * cost
    if was_ahead and progress < 0.0:
        return BACK
    saving = max(gain, progress) if was_ahead else gain
    if saving <= needed:
        return SETTLED
    if cost - gain - rival > _HOPE * saving:
        return LOST
    return AHEAD if needed < progress < math.inf else PLAIN
