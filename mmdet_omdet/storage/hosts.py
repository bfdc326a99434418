"""Remember which hosts are down, so that a zoo waits for each once and not once per model."""

import time
from dataclasses import dataclass

_FORGET_AFTER = 300.0


@dataclass
class _Outage:
    reason: str
    since: float
    is_certain: bool


_outages: dict[str, _Outage] = {}


def require_up(host: str) -> None:
    """Raise ``ConnectionError`` if ``host`` was down a moment ago."""
    outage = _outages.get(host)
    if outage and outage.is_certain and time.monotonic() - outage.since < _FORGET_AFTER:
        raise ConnectionError(outage.reason)


def report_down(host: str, reason: str, is_certain: bool = True) -> ConnectionError:
    """Note a failure, and return it as an error. Two doubtful ones in a row make a certain one."""
    _outages[host] = _Outage(reason, time.monotonic(), is_certain or host in _outages)
    return ConnectionError(reason)


def report_up(host: str) -> None:
    _outages.pop(host, None)
