"""The parts of the agent that have no I/O."""

import json

from hypothesis import given
from hypothesis import strategies as st

from pilotage.agent.outbox import REPORT_BYTES, Outbox
from pilotage.agent.slots import LONGEST_QUEUE, LOOKAHEAD, PATIENCE, Slots, Ticket

MEMORY = 100

needs = st.fixed_dictionaries(
    {},
    optional={
        "cores": st.integers(1, 5),
        "gpus": st.integers(0, 2),
        "memory": st.integers(1, MEMORY),
        "priority": st.integers(-1, 1),
    },
)
events = st.one_of(
    st.tuples(st.just("add"), needs),
    st.tuples(st.just("end"), st.integers(0, 9)),
    st.tuples(st.just("wait"), st.sampled_from([0.01, 0.2])),
    st.tuples(st.just("expire"), st.none()),
    st.tuples(st.just("use"), st.tuples(st.sets(st.integers(0, 5)), st.sets(st.integers(0, 2)))),
)


def ticket(now=0.0, **spec):
    return Ticket({"key": (1, 0, 1), "name": "", "index": None, "spec": ""}, spec, now)


def result(number, **keys):
    return {"key": (1, number, 1), "outcome": "done", "started": 0.0, "ended": 0.0, **keys}


@given(st.lists(events, min_size=20, max_size=80))
def test_slots_start_what_a_naive_twin_would_and_never_oversubscribe(script):
    slots, now, cores, gpus, queued, running = Slots(MEMORY), 0.0, {0, 1, 2, 3}, {0, 1}, [], []
    slots.use(cores, gpus)
    for event, value in script:
        if event == "add":
            queued.append(ticket(now, **value))
            slots.add(queued[-1])
        elif event == "end" and running:
            slots.release(running.pop(value % len(running)), now)
        elif event == "wait":
            now += value
        elif event == "expire":
            overdue = {each for each in queued if now - each.arrived > PATIENCE}
            assert set(slots.remove_overdue(now)) == overdue
            queued = [each for each in queued if each not in overdue]
        elif event == "use":
            cores, gpus = value
            slots.use(cores, gpus)
        while True:
            free_cores = cores - {id for each in running for id in each.cores}
            free_gpus = gpus - {id for each in running for id in each.gpus}
            free_memory = MEMORY - sum(each.spec.get("memory", 0) for each in running)
            fitting = [
                each
                for each in queued
                if each.spec.get("cores", 1) <= len(free_cores)
                and each.spec.get("gpus", 0) <= len(free_gpus)
                and each.spec.get("memory", 0) <= free_memory
                and now - each.arrived <= PATIENCE
            ]
            started = slots.take(now)
            assert started is max(fitting, key=lambda each: each.spec.get("priority", 0), default=None)
            if not started:
                break
            assert len(free_cores.intersection(started.cores)) == started.spec.get("cores", 1)
            assert len(free_gpus.intersection(started.gpus)) == started.spec.get("gpus", 0)
            queued.remove(started)
            running.append(started)


def test_only_short_units_that_just_ended_make_an_appetite():
    slots = Slots(MEMORY)
    slots.use(range(2), ())

    def run(start, end):
        slots.add(ticket(start, cores=2))
        slots.release(slots.take(start), end)

    run(0, 60)
    assert slots.appetite(60) == 0
    run(60, 60.01)
    assert slots.appetite(60.02) == 2
    assert slots.appetite(60.02 + LOOKAHEAD) == 0
    for _ in range(LONGEST_QUEUE):
        run(70, 70)
    assert slots.appetite(70) == LONGEST_QUEUE


def test_units_of_a_steady_length_make_an_appetite_just_before_they_end():
    slots = Slots(MEMORY)
    slots.use(range(2), ())

    def start(now):
        slots.add(ticket(now, cores=2))
        return slots.take(now)

    for second in range(3):
        running = start(second)
        assert slots.appetite(second + 0.95) == 0
        slots.release(running, second + 1)
    running = start(3)
    assert [slots.appetite(now) for now in (3.5, 3.95, 4.05)] == [0, 2, 2]
    slots.release(running, 4.05)
    assert slots.appetite(4.05) == 0

    running = start(5)
    assert slots.appetite(6.5) == 0, "one that overruns is no longer waited for"
    slots.release(running, 8)
    start(8)
    assert not slots.foresees_an_end


@given(st.lists(st.sampled_from(["end", "end", "report", "report", "store", "ack", "break"]), max_size=60))
def test_a_result_is_held_until_it_is_stored(script):
    outbox, ended, stored, in_flight, last_stored = Outbox(), set(), set(), [], 0
    for number, event in enumerate([*script, "break", "report", "store", "ack"]):
        if event == "end":
            outbox.add_result(result(number))
            ended.add((1, number, 1))
        elif event == "report":
            in_flight.append(outbox.report(0))
        elif event == "store" and in_flight:
            report = in_flight.pop(0)
            stored |= {each["key"] for each in report.get("results", ())}
            last_stored = report["number"]
        elif event == "ack" and last_stored:
            outbox.acknowledge(last_stored)
        elif event == "break":
            in_flight, last_stored = [], 0
            outbox.start_over(forget=stored)
        assert ended - stored <= {each["key"] for each in outbox.results()}
    assert stored == ended
    assert not list(outbox.results())


def test_reports_are_bounded_and_the_goodbye_follows_the_last_result():
    outbox, reports = Outbox(), []
    for number in range(300):
        outbox.add_result(result(number, stdout={"data": "A" * 20_000}))
    outbox.goodbye, outbox.empty = True, 7
    while outbox.has_news:
        reports.append(outbox.report(0))
    assert max(len(json.dumps(report)) for report in reports) < 1.1 * REPORT_BYTES
    assert sum(len(report["results"]) for report in reports) == 300
    assert [report for report in reports if "goodbye" in report or "empty" in report] == reports[-1:]
    outbox.acknowledge(reports[-2]["number"])
    assert not outbox.goodbye_was_heard
    outbox.acknowledge(reports[-1]["number"])
    assert outbox.goodbye_was_heard
