import pytest

from commission.workspace.state.exits import Cause, Exit

# As version 1 of the state file, and its keepers, spell them.
STORED = {
    "exited with 0": Exit.of_code(0),
    "exited with 127": Exit(Cause.EXITED, 127),
    "was killed by signal 9": Exit.of_code(-9),
    "timed out after 2.0s": Exit(Cause.TIMED_OUT, "2.0s"),
    "stalled: it showed no sign of life for 30m": Exit(Cause.STALLED, "30m"),
    "was stopped": Exit(Cause.STOPPED),
    "was stopped with the daemon": Exit(Cause.STOPPED_WITH_DAEMON),
    "was stopped with its fleet": Exit(Cause.STOPPED_WITH_FLEET),
    "lost its task": Exit(Cause.LOST_ITS_TASK),
    "is gone": Exit(Cause.GONE),
}


@pytest.mark.parametrize(("phrase", "ending"), STORED.items(), ids=list(STORED))
def test_exit_is_stored_as_the_first_release_stored_it(phrase, ending):
    assert (Exit.parse(phrase), str(ending)) == (ending, phrase)


def test_every_cause_has_a_stored_phrase():
    assert {ending.cause for ending in STORED.values()} == set(Cause)


@pytest.mark.parametrize("phrase", ["", "exited wi"])
def test_record_that_was_cut_short_means_that_the_agent_is_gone(phrase):
    assert Exit.parse(phrase) == Exit(Cause.GONE)
