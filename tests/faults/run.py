"""One run: start the world, strike it under load, let it settle, and record how it all ended."""

import random
import threading
import time
import traceback
from contextlib import suppress

from tests.faults.clients import Caller, Subscriber, follow
from tests.faults.load import ACTORS, OUTPUTS, input_of
from tests.faults.record import Record, Recorder
from tests.faults.world import AGENTS, PATIENCE, World
from tests.rig.wait import until

_CALM_SECONDS = 0.7  # of a working service between two of its faults, so that the load gets on


class Run:
    def __init__(self, folder, seed, bug=None):
        self._folder, self._seed, self._bug = folder, seed, bug
        self._recorder = Recorder(folder / "record.jsonl")
        self._stopping = threading.Event()

    def through(self, faults):
        with World(self._folder, self._recorder, self._bug) as self._world:
            self._replayer = Subscriber(self._world, self._recorder, "replay")
            self._replay_until("snapshot")
            actors = [
                self._thread(actor(self._world, self._recorder, self._chance(actor)).run, self._stopping)
                for actor in ACTORS
            ]
            follower = self._thread(follow, self._world, self._recorder, self._stopping)
            self._strike_all(faults)
            self._stopping.set()
            for thread in actors:
                thread.join()
            self._thread(self._conclude).join()
            follower.join(PATIENCE)
            self._look_for_crashes()
        return Record.read(self._recorder.path)

    def _chance(self, actor):
        return random.Random(f"{self._seed} {actor.__name__}")

    def _thread(self, target, *args):
        """What goes wrong in it is recorded, and ends the faults."""

        def run():
            try:
                target(*args)
            except Exception:
                self._recorder.note("trouble", what=traceback.format_exc())
                self._stopping.set()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _strike_all(self, faults):
        under_way = {}
        for number, fault in enumerate(faults, start=1):
            self._stopping.wait(fault.pause)
            if earlier := under_way.get(fault.victim):
                earlier.join()
            if self._stopping.is_set():
                break
            under_way[fault.victim] = self._thread(self._strike, number, fault)
        for thread in under_way.values():
            thread.join()

    def _strike(self, number, fault):
        print(f"{number:4} {fault.kind.name}", fault.victim * (fault.victim in AGENTS), flush=True)
        self._recorder.note("fault", number=number, name=fault.kind.name, victim=fault.victim)
        fault.kind.strike(self._world, fault)
        self._recorder.note("healed", number=number)
        if fault.victim == "service":
            self._world.leader()
            time.sleep(_CALM_SECONDS)

    def _conclude(self):
        caller = Caller(self._world, self._recorder)
        with suppress(TimeoutError):  # the record will show what has not ended
            until(lambda: not caller.get("/v1/workloads", state="active")["workloads"], timeout=PATIENCE / 2)
        for workload in caller.pages("/v1/workloads", "workloads"):
            self._recorder.note("workload", **workload)
            for unit in caller.pages(f"/v1/workloads/{workload['id']}/units", "units"):
                self._note_ending(caller, workload, unit)
        for pilot in caller.pages("/v1/pilots", "pilots"):
            self._recorder.note("pilot", id=pilot["id"], state=pilot["state"], reason=pilot["reason"])
        self._replay_until("bookmark")

    def _note_ending(self, caller, workload, unit):
        path = f"/v1/workloads/{workload['id']}/units/{unit['name']}"
        attempts = [{"attempt": 1, "outcome": "done"}]  # which saves most of the requests
        if (unit["state"], unit["attempts"]) != ("done", 1):
            attempts = caller.get(f"{path}/attempts")["attempts"]
        is_whole = True
        if unit["state"] == "done" and (output := OUTPUTS.get(unit["name"])):
            stored = caller.request("GET", f"{path}/outputs/{output}")[0].content
            is_whole = stored == input_of(workload["name"]) * len(output)
        outcomes = [attempt["outcome"] for attempt in attempts]
        self._recorder.note("ending", **unit, workload=workload["id"], outcomes=outcomes, is_whole=is_whole)

    def _replay_until(self, last_type):
        """First the snapshot; at the end all since, up to the bookmark that a silence must bring."""

        def note(message):
            if message["type"] != "bookmark":
                self._recorder.note("replay", message=message)
            return message["type"] == last_type

        until(lambda: self._replayer.read(note), f"a {last_type}")

    def _look_for_crashes(self):
        services = {service.home.name: service for service in self._world.services}
        for name, daemon in (services | self._world.daemons).items():
            if daemon.process.poll() is not None:
                self._recorder.note("trouble", what=f"{name} exited with {daemon.process.returncode}")
        for log in self._folder.glob("*.log"):
            if count := log.read_text(errors="replace").count("Traceback (most recent call last)"):
                self._recorder.note("trouble", what=f"{log.name} holds {count} tracebacks")
