"""The rules, with no I/O and no clock.

A command is a function of the `State`. It checks its whole request, then changes the state and
records in `state.out` the rows to store and the messages to send once they are stored.
"""
