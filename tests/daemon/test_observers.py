from types import SimpleNamespace

import pytest
from watchdog.events import EventsLostEvent

from commission.daemon.observers import ReportingLoss


class StandInForFSEvents(list):
    watch = SimpleNamespace(path="/workspace")
    queue_event = list.append

    def queue_events(self, timeout, events):
        self += events


@pytest.mark.parametrize(("flags", "is_lost"), [(0x1, True), (0x3, True), (0x5, True), (0x11000, False)])
def test_events_that_macos_drops_are_reported_as_lost(flags, is_lost):
    emitter, event = type("Emitter", (ReportingLoss, StandInForFSEvents), {})(), SimpleNamespace(flags=flags)
    emitter.queue_events(1, [event])
    assert emitter == [EventsLostEvent("/workspace", is_directory=True)] * is_lost + [event]
