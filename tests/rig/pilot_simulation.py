"""The simulation, with a site whose pilots start, fail, idle out, expire and are canceled."""

from pilotage.protocol.pilot_requests import RegisterSite, ReportJob, RequestPilot
from pilotage.protocol.workload import Selection
from pilotage_service.core.nodes import agents
from pilotage_service.core.pilots import binding, pilots, sites
from pilotage_service.core.units import control
from tests.rig.core import ADMIN, pilot_token
from tests.rig.manifests import stored
from tests.rig.model_agent import ModelAgent, output_of
from tests.rig.simulation import SIZES, Plan, Simulation

SITE = "site"
SHAPE = {"nodes": 2, "cores": 4, "gpus": 2, "walltime": 20, "idle_timeout": 6}


class StagedPlan(Plan):
    """Some units span nodes, need a site's value, or read the outputs of others."""

    def __init__(self, rng):
        super().__init__(rng)
        self.producers = {}

    def _entry(self, stage, specs):
        name, members = super()._entry(stage, specs)
        rng, spec, producers = self._rng, specs[-1], []
        spec["outputs"] = ["out"]
        if rng.random() < 0.2:
            spec["nodes"] = 2
        if rng.random() < 0.2:
            spec["command"] = "{{site.gmx}}"
        if self._members and rng.random() < 0.4:
            source = rng.choice(list(self._members))
            spec["inputs"], producers = [f"{source}:out"], self._members[source]
        for member in members:
            self.producers[member] = producers
            self.needs_done[member] += producers
        return name, members


class PilotSimulation(Simulation):
    plan = StagedPlan

    def __init__(self, seed):
        super().__init__(seed)
        self.jobs = {}  # by pilot: when it began, or None while it is queued
        site = RegisterSite(launcher="model", values={"gmx": "gmx"}, defaults=SHAPE, max_pilots=2)
        self.bench.call(sites.register, ADMIN, SITE, site)
        self.commit()

    def events(self):
        return [*super().events(), self.request_pilot, self.cancel_pilot]

    def options(self):
        options = {"binding": self.rng.choice(["early", "late"])}
        if self.state.pilots and self.rng.random() < 0.2:
            options["pilots"] = [self.rng.choice(list(self.state.pilots))]
        return options

    def step(self, promptness):
        if self.rng.random() < promptness / 2:
            self._be_the_site()
        super().step(promptness)

    def request_pilot(self):
        shape = {"nodes": self.rng.randint(1, 3), "walltime": self.rng.choice([5, 12, 40])}
        self.bench.call(pilots.request, ADMIN, RequestPilot(site=SITE, **shape))

    def cancel_pilot(self):
        if self.state.pilots:
            self.bench.call(pilots.cancel, ADMIN, self.rng.choice(list(self.state.pilots.values())))

    def kill_agent(self):
        """Nobody replaces a pilot's agent."""
        if (hosts := sorted(self.agents.keys() - SIZES.keys())) and self.rng.random() < 0.5:
            self.bench.call(agents.say_goodbye, ADMIN, self.agents.pop(self.rng.choice(hosts)).id)
        else:
            super().kill_agent()

    def unblock(self):
        super().unblock()
        if self.state.sites[SITE].paused:
            self.bench.call(sites.resume, ADMIN, SITE)
        for workload in list(self.state.workloads.values()):
            if workload.pilots and self.state.pilots.keys().isdisjoint(workload.pilots):
                self.bench.call(control.cancel, workload, Selection())

    def check_start(self, run):
        id = run["key"][0]
        units = {row.name: row for (workload, _), row in self.bench.stored.units.items() if workload == id}
        made = [output_of(name, units[name].attempts) for name in self.plans[id].producers[run["name"]]]
        assert {file["hash"] for file in run.get("inputs", ())} == {stored(each)["hash"] for each in made}
        return super().check_start(run)

    def check_room(self):
        super().check_room()
        for agent in self.state.agents.values():
            for unit in agent.units:
                team, needs = {unit.agent, *unit.others}, unit.entry.needs
                assert len(team) == needs.nodes
                assert {each.pilot for each in team} == {agent.pilot}
                assert agent.pilot or not (needs.values or unit.workload.binds_early)
                assert unit.workload.pilots is None or agent.pilot.id in unit.workload.pilots
        assert sum(pilot.owner != ADMIN.name for pilot in self.state.pilots.values()) <= 2

    def check_restore(self):
        self.bench.call(binding.reconsider)  # as a restart does: a pilot may by now have too little time
        super().check_restore()

    def _connect(self, model):
        if model.token is ADMIN or any(row.name == model.token.name for row in self.state.tokens.values()):
            super()._connect(model)

    def _be_the_site(self):
        self.commit()
        if not self.state.sites[SITE].connected:
            self.bench.call(sites.connect, ADMIN, SITE)
        for pilot in list(self.state.pilots.values()):
            began = self.jobs.get(pilot.id)
            if pilot.state == "pending":
                self.bench.call(pilots.launch, ADMIN, pilot, f"secret-{next(self.serials)}")
                self.bench.call(pilots.report_job, ADMIN, pilot, ReportJob(state="submitted", job="1"))
            elif pilot.has_ended or (began and self.bench.now > began + pilot.walltime):
                self._end_job(pilot)
            elif not began and self.rng.random() < 0.3:
                (self._begin_job if self.rng.random() < 0.9 else self._end_job)(pilot)
        self.commit()

    def _begin_job(self, pilot):
        self.jobs[pilot.id] = self.bench.now
        for number in range(pilot.nodes):
            host = f"p{pilot.id}n{number}"
            model = ModelAgent(host, host, SIZES["big"], 3 * (number % 2), self.check_start)
            model.token, self.agents[host], self.models[host] = pilot_token(pilot), model, model

    def _end_job(self, pilot):
        for host in [host for host, model in self.agents.items() if model.token.name == pilot.token_name]:
            del self.agents[host]
        for agent in [self.state.agents[id] for id in sorted(pilot.agents)]:
            self.bench.call(agents.disconnect, agent, agent.channel)
        self.bench.call(pilots.report_job, ADMIN, pilot, ReportJob(state="gone"))
