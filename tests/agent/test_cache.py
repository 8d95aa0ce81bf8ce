"""What a real agent tells the service of its cache."""

import os

from pilotage.agent.outbox import Outbox
from pilotage.protocol.files import file_id
from tests.agent.files import sha256, uploaded
from tests.rig.scripted import queue_of
from tests.rig.wait import until
from tests.rig.workloads import submit, unit


def test_a_report_has_the_last_word_on_each_file_and_many_take_several():
    outbox = Outbox()
    for id, is_held in [("a", True), ("b", True), ("a", False)]:
        outbox.note_cached(id, is_held)
    assert outbox.report(0) == {"number": 1, "queue": 0, "cached": ["b"], "uncached": ["a"]}
    assert outbox.report(0) == {"number": 2, "queue": 0}
    for number in range(30_000):
        outbox.note_cached(str(number), True)
    first = outbox.report(0)["cached"]
    assert outbox.has_news
    assert first + outbox.report(0)["cached"] == list(map(str, range(30_000)))


def test_the_service_learns_of_arrivals_and_evictions_and_again_after_a_restart(service):
    def cached():
        with queue_of(service, "builtin") as messages:
            return {id for node in next(messages)["cached"] for id in node["add"]}

    service.start_agents("n", args=["--cache-size", "1M"])
    contents = [os.urandom(400_000) for _ in range(3)]
    for data in contents:
        work = submit(service, unit("u", inputs=["in"]), files={"in": [uploaded(service, data)]})
        assert work.wait()["ok"]
    newest = {file_id(sha256(data)) for data in contents[1:]}
    assert cached() == newest
    service.kill()
    service.start()
    until(lambda: cached() == newest, "the hello")
