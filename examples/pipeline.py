"""Finds the number below 30,000 with the longest Collatz path, in two steps. It needs a service and an agent.

The second step is decided from the results of the first, so the workload is open.
"""

import sys

from pilotage import Client, pipeline

STEPS = "steps = lambda n: n > 1 and 1 + steps(3 * n + 1 if n % 2 else n // 2)"


def python(code: str) -> dict[str, object]:
    return {"command": [sys.executable, "-c", f"{STEPS}\n{code}"]}


def search(first: int) -> dict[str, object]:
    return python(f"print(*max((steps(n), n) for n in range({first}, {first + 5000})))")


with Client() as client:
    stages = pipeline(check=python("assert steps(27) == 111"), search=map(search, range(0, 30_000, 5000)))
    first = client.submit(stages, name="collatz", open=True)
    first.wait(timeout=300, check=True)
    searches = first.select("search")
    steps, best = max(tuple(map(int, searches.stdout(unit).split())) for unit in searches.units())

    second = first.add(python(f"print(steps({best} - 1), steps({best} + 1))"))
    second.close()
    second.wait(timeout=300, check=True)
    print(f"{best} takes {steps} steps; its neighbours take", *second.stdout().decode().split())
