"""Runs a scenario's link faults, and sets what wattkeep said beside what was injected."""

from dataclasses import replace

from tests.support.invariants import trial
from wattkeep.model.messages.commands import RerouteCommand
from wattkeep.model.messages.results import Alert, LinkFault
from wattkeep_generators.experiments.trial_runs import run_trial


class LinkRun:
    def __init__(self, seed, *overrides, events=None, site="hall", duration_s=None):
        given = replace(trial("link-faults", seed, *overrides, site=site), duration_s=duration_s)
        if events is not None:
            given = replace(given, scenario=replace(given.scenario, events=tuple(events)))
        self.incidents, self.alerts, self.first_denied = {}, [], {}
        self.speeds, self.bandwidths, self.power_w = [], [], []
        simulator = run_trial(given, self._watch)
        self.score, self.faults = simulator.score(), simulator.link_faults

    def _watch(self, simulator, outputs):
        self.speeds.append(simulator.plant.workload.speed[:-1].min())
        self.bandwidths.append(min(nics.bandwidth.min() for nics in simulator.nics))
        self.power_w.append(simulator.plant.electrics.power_w[0])
        for output in outputs:
            if isinstance(output, LinkFault):
                self.incidents[output.link, output.start] = output
            elif isinstance(output, Alert):
                self.alerts.append(output)
            elif isinstance(output, RerouteCommand):
                for link in output.denied.tolist():
                    self.first_denied.setdefault((output.network, link), simulator.elapsed_s - 1)

    def delays_s(self, event):
        """From the first frame of each such fault to the command that denies it."""
        return [
            self.first_denied.get((fault.network, int(fault.links[0])), 10**6) - fault.event.at
            for fault in self.faults
            if fault.event.event == event
        ]

    def naming(self):
        """Incidents that name an injected fault, all incidents, and the faults to be named."""
        real = {fault.name for fault in self.faults if fault.event.event != "congestion"}
        named = [link for link, _ in self.incidents]
        return len(real & set(named)), len(named), len(real)
