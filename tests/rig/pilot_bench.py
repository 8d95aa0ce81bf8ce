"""The bench, with a site whose every move a test makes."""

from pilotage.protocol.pilot_requests import RegisterSite, ReportJob, RequestPilot
from pilotage_service.core import cycle
from pilotage_service.core.nodes import agents
from pilotage_service.core.pilots import pilots, sites
from pilotage_service.core.scheduling.reasons import Reasons
from tests.rig.core import ADMIN, Bench, pilot_token


class PilotBench(Bench):
    """By default a pilot is one node of 2 cores for 1,000 s, so it closes after 900 s."""

    def open_site(self, name="hpc", defaults=None, **config):
        defaults = {"cores": 2, "walltime": 1000} | (defaults or {})
        self.call(sites.register, ADMIN, name, RegisterSite(launcher="test", defaults=defaults, **config))
        self.call(sites.connect, ADMIN, name)
        self.commit()

    def request(self, site="hpc", **shape):
        id = self.call(pilots.request, ADMIN, RequestPilot(site=site, **shape))["id"]
        self.commit()
        return self.state.pilots[id]

    def launch(self, pilot):
        self.call(pilots.launch, ADMIN, pilot, f"secret-{pilot.id}")
        self.report(pilot, "submitted")

    def start(self, pilot):
        """Its agents, on the hosts n0, n1 and so on."""
        if pilot.state == "pending":
            self.launch(pilot)
        started = [
            self.join(f"n{n}", pilot_token(pilot), agent=f"{pilot.id}-{n}", cores=pilot.cores)
            for n in range(pilot.nodes)
        ]
        self.commit()
        return started

    def report(self, pilot, state, **status):
        self.call(pilots.report_job, ADMIN, pilot, ReportJob(state=state, **status))
        self.commit()

    def kill(self, pilot):
        for agent in [self.state.agents[id] for id in pilot.agents]:
            self.call(agents.disconnect, agent, agent.channel)
        self.report(pilot, "gone")

    def wait(self, seconds):
        """Agents that are connected keep up their heartbeats."""
        for _ in range(seconds):
            self.now += 1
            for agent in self.state.agents.values():
                if agent.channel:
                    agent.last_heard = self.now
            self.call(cycle.tick, 300, self.hosted)
            self.commit()

    def live_pilots(self):
        return list(self.state.pilots.values())

    def reason(self, unit):
        return Reasons(self.state, unit.workload).of(unit)
