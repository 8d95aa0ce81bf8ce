"""What the service has yet to hear, and the results it has yet to acknowledge. No I/O, and no clock."""

from collections import deque
from collections.abc import Container, Iterator
from itertools import islice

from pilotage.protocol.channel import Key, Peeked, Report, Result, Step

REPORT_BYTES = 2**20  # a report takes no more results, or no more answers to peeks, once it has this much
_RESULT_BYTES = 256  # without its output, its files and its reason
_FILE_BYTES = 128  # without its path and its data
_CACHE_CHANGES = 20_000  # in one report


class Outbox:
    def __init__(self) -> None:
        self.steps: dict[Key, Step] = {}
        self.returned: list[Key] = []
        self.peeked: deque[Peeked] = deque()
        self.empty = 0
        self.goodbye = False
        self.asked_queue = 0
        self._number = self._acknowledged = self._goodbye_number = 0
        self._cache_changes: dict[str, bool] = {}
        self._unsent: deque[Result] = deque()
        self._sent: deque[tuple[int, list[Result]]] = deque()

    def add_result(self, result: Result) -> None:
        self.steps.pop(result["key"], None)
        self._unsent.append(result)

    def note_cached(self, id: str, is_held: bool) -> None:
        """Only the last word on a file is sent, so one that repeats a hello does no harm."""
        self._cache_changes[id] = is_held

    def forget(self, keys: Container[Key]) -> None:
        self._unsent = deque(result for result in self._unsent if result["key"] not in keys)

    def results(self) -> Iterator[Result]:
        """All that are not acknowledged, oldest first."""
        for _, results in self._sent:
            yield from results
        yield from self._unsent

    @property
    def has_news(self) -> bool:
        last_word = self.goodbye and not self._goodbye_number
        of_units = self._unsent or self.steps or self.returned or self.peeked
        return bool(of_units or self._cache_changes or self.empty or last_word)

    @property
    def awaits_ack(self) -> bool:
        return self._acknowledged < self._number

    @property
    def goodbye_was_heard(self) -> bool:
        return 0 < self._goodbye_number <= self._acknowledged

    def report(self, queue: int) -> Report:
        """The next report. If it could not hold everything, `has_news` stays true."""
        self._number += 1
        self.asked_queue = queue
        report: Report = {"number": self._number, "queue": queue}
        if self.steps:
            report["steps"], self.steps = list(self.steps.values()), {}
        if self.returned:
            report["returned"], self.returned = self.returned, []
        if self._cache_changes:
            self._take_cache_changes(report)
        room = REPORT_BYTES
        while self.peeked and room > 0:
            room -= len(self.peeked[0]["data"])
            report.setdefault("peeked", []).append(self.peeked.popleft())
        if self._unsent:
            report["results"] = self._take_results()
        if not self._unsent:  # these two promise that no result follows
            if self.empty:
                report["empty"], self.empty = self.empty, 0
            if self.goodbye and not self._goodbye_number:
                report["goodbye"], self._goodbye_number = True, self._number
        return report

    def acknowledge(self, number: int) -> None:
        self._acknowledged = number
        while self._sent and self._sent[0][0] <= number:
            self._sent.popleft()

    def start_over(self, forget: Container[Key]) -> None:
        """For a new connection. Its hello stands for what was returned, and results are sent again."""
        self._unsent = deque(self.results())
        self.forget(forget)
        self._sent.clear()
        self.steps.clear()
        self.returned.clear()
        self.peeked.clear()
        self.empty = self.asked_queue = self._goodbye_number = 0
        self._acknowledged = self._number

    def _take_cache_changes(self, report: Report) -> None:
        for id in list(islice(self._cache_changes, _CACHE_CHANGES)):
            if self._cache_changes.pop(id):
                report.setdefault("cached", []).append(id)
            else:
                report.setdefault("uncached", []).append(id)

    def _take_results(self) -> list[Result]:
        results, room = [], REPORT_BYTES
        while self._unsent and room > 0:
            result = self._unsent.popleft()
            results.append(result)
            room -= _RESULT_BYTES + len(result.get("reason", ""))
            for output in (result.get("stdout"), result.get("stderr")):
                if output:
                    room -= len(output.get("data", ""))
            for file in result.get("outputs") or result.get("checkpoint", ()):
                room -= _FILE_BYTES + len(ascii(file["path"])) + len(file.get("data", ""))
        self._sent.append((self._number, results))
        return results
