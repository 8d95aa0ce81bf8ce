"""Ways to run `/bin/true` on two slots. Each module has a `start(folder)` that gives a runner.

A runner's methods take a number of units, check that all succeeded, and give their seconds:
`bag` runs independent units, `chain` runs each after the last, and `queue` only submits.
"""

TRUE = "/bin/true"
SLOTS = 2
