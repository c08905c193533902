# Every alert rule. docs/reference/runbook.md is generated from this file.
# `did` and `next` are quoted on their own, so each must stand alone and hold for every case.
version: 1
rules:
  overload:
    explains: [caps-exhausted, capping, breaker-heat]
    group: Power
    severities: [critical]
    subject: a rack, panel, switchboard, MSB or building, or the site
    meaning: >-
      Its measured 7 s mean has stayed over its limit for longer than `alerts.overload_s`, so a
      breaker may be heating. During a curtailment the site's limit follows the order.
    did: >-
      Unless `dimmer.enabled` is off, wattkeep commands lower caps for the jobs under the device, as
      far as it may. The power has not come under the limit.
    next: >-
      Pause jobs under the device now, lowest priority first. Then check that `dimmer.enabled` is
      on and that its hosts run `wattkeep agent --enforce SCOPE`, and look for `agent-write-failed`
      or `caps-exhausted`.

  caps-exhausted:
    explains: [overload, capping, breaker-heat]
    group: Power
    severities: [critical]
    subject: a rack, panel, switchboard, MSB or building, or the site
    meaning: >-
      Every job under it is at the lowest cap that it may have, and it is still over its target.
    did: >-
      wattkeep can cut no further, since no job under the device draws more than its lowest allowed
      cap. It stops a job only with `scheduling.enabled`, and only if the job's class allows it.
    next: >-
      Pause the jobs that the alert names, or shed other load if it names none. Afterwards check
      whether a job's minimum cap is set too high.

  no-room:
    group: Power
    severities: [info]
    subject: a device, a line or a building, or the site
    meaning: >-
      It has no power to spare for new jobs, or had none a moment ago. It fires only with
      `scheduling.enabled`.
    did: >-
      wattkeep commands that no new job starts under it, which `wattkeep schedule agent --enforce`
      carries out. Its racks open in stages once it has room.
    next: >-
      Nothing, unless jobs wait too long. A lower `scheduling.lowest_cap` admits more jobs, which
      then all run under caps.

  jobs-shed:
    explains: [caps-exhausted, no-room]
    group: Power
    severities: [warning]
    subject: a device, a line or a building, or the site
    meaning: >-
      It would be over its limit, or over a curtailment, with every job at its floor.
    did: >-
      wattkeep chose jobs whose class allows it, and commands that they are warned and stopped. It
      lets them back in stages once there is power for them.
    next: >-
      Check that `wattkeep schedule agent --enforce` runs, and mend what took the power away.
      `wattkeep explain --job NAME` tells a job's owner why it stopped.

  shed-ignored:
    group: Power
    severities: [warning]
    subject: the word `jobs`
    meaning: >-
      A job still ran `scheduling.patience_s` after it was due to stop. In shadow that is expected.
    did: >-
      wattkeep passes it over for ten minutes, and chooses other jobs if power is still short.
    next: >-
      Read the log of `wattkeep schedule agent`. The job may lie outside its scope, have a
      disruption budget, refuse a requeue, or take longer to end than its notice.

  power-lost:
    explains:
      [overload, breaker-heat, caps-exhausted, capping, capacity-lost, drain-rack, feed-lost,
       sensor-missing, sensor-frozen, sensor-contradicted, link-fault, swap-node]
    group: Power
    severities: [critical]
    subject: the highest board that is dark
    meaning: >-
      It carries nothing, and racks under it have no feed left, as when its breaker has tripped. One
      alert stands for all of them.
    did: >-
      wattkeep can do nothing for those racks. It counts their jobs as waiting, and blames none of
      their sensors.
    next: >-
      Find out why it is dark before anyone closes its breaker, and look for an `overload` just
      before. Bring the racks back a few at a time.

  feed-lost:
    explains: [capacity-lost, drain-rack, overload, capping, sensor-missing]
    group: Power
    severities: [critical]
    subject: the UPS, busway, PDU or other board that carries nothing
    meaning: >-
      It reads nothing or is silent, and its load has turned up on the other feeds. One alert
      stands for all that it feeds.
    did: >-
      wattkeep counts its load on the feeds that are left, and caps the jobs there if those pass
      their trigger.
    next: >-
      Find out why it is dead, and restore it. Until then, switch off none of the other feeds of
      the racks that the alert names.

  phase-imbalance:
    group: Power
    severities: [warning]
    subject: a board with three phases
    meaning: >-
      One line has carried `alerts.imbalance` more than the mean of the three for
      `alerts.imbalance_s`, at over `alerts.imbalance_load` of its limit.
    did: >-
      wattkeep holds each line under its own limit. If this one passes its trigger, only the jobs
      on it are capped.
    next: >-
      Move the hosts that the alert names to the other line, one cord at a time, and correct their
      wiring in the site file.

  lines-unmeasured:
    group: Power
    severities: [warning]
    subject: the head of a domain
    meaning: >-
      A board with three phases has a line with no reading, and loads under it whose wiring the
      site file does not give.
    did: >-
      wattkeep counts each of those loads in full on every such line. That can cap jobs at a third
      of the board's rating.
    next: >-
      Collect the current of each line, or give the wiring of the racks and hosts under the boards
      that the alert names.

  reserve-short:
    group: Power
    severities: [warning]
    subject: a device or a line, with the board whose loss would overload it
    meaning: >-
      The site is to keep a reserve, but for `alerts.overload_s` this device would have been over
      its limit if that board had been lost.
    did: >-
      Unless `dimmer.enabled` is off, wattkeep commands lower caps for the jobs under the device, as
      far as it may.
    next: >-
      Check that hosts apply their caps. If every job is at its floor, pause some, or move racks to
      other feeds.

  no-commands:
    group: Power
    severities: [critical]
    subject: the site
    meaning: >-
      No cap command has gone out for half a lease while telemetry should be coming, whatever the
      cause. Each worker that notices sends this straight to the receivers, under the same id.
    did: >-
      Workers keep trying to reach the brokers and to decide. Hosts ramp to their fallback when
      their leases end.
    next: >-
      Read the workers' logs and their readiness probes, then run `wattkeep check --config FILE`.
      If the worker that raised this is stopped before commands return, close it by hand.

  disk-failed:
    group: Power
    severities: [warning]
    subject: the site
    meaning: >-
      `wattkeep run` cannot write its state or its history. The alert gives the cause, and goes
      straight to the receivers.
    did: >-
      Caps go on, and wattkeep keeps trying to write, while results wait for up to an hour. A
      restart meanwhile goes on from what was last written.
    next: >-
      Free some space, or mend the disk. If the folder itself has filled it, lower `run.max_size`
      and restart.

  site-unsafe:
    group: Power
    severities: [critical]
    subject: a rack, panel, switchboard, MSB or building, or the site
    meaning: >-
      A worker was started with a site or settings that `wattkeep check` refuses, as when a rating
      has the wrong unit. It sends this straight to the receivers, and resolves it when it stops.
    did: >-
      If a sound set-up is in force, wattkeep keeps that one. Otherwise it decides with the unsafe
      one, and only the jobs under a device that no cap fits lose their usual fallback.
    next: >-
      Run `wattkeep check --config FILE` on that worker's files, and mend what it names. Then
      restart the worker.

  breaker-heat:
    explains: [overload, caps-exhausted, capping]
    group: Power
    severities: [warning, critical]
    subject: a board, or one of its lines
    meaning: >-
      Peaks that its 7 s mean hides have taken its breaker `dimmer.heat_guard` of the way to a trip,
      by its trip curve, or half way if critical.
    did: >-
      Unless `dimmer.enabled` is off, wattkeep cuts at any reading over the limit, and lets no cap
      rise until such peaks have stayed away for a minute.
    next: >-
      If it is critical, pause jobs under the device now. Otherwise check that its hosts apply their
      caps, and that the site file has the breaker's own curve.

  hunting:
    explains: [capping, oscillation]
    group: Power
    severities: [warning]
    subject: a board, one of its lines, a building or the site
    meaning: >-
      Caps under it have twice risen and fallen by 3% of its limit, while its jobs asked for the
      same. So the swing is Dimmer's own, or follows a load that is not a GPU's.
    did: >-
      wattkeep halves the pace of raises there with each such swing, down to a sixteenth. It cuts as
      fast as before.
    next: >-
      Check how old the meter's readings are, and over how long it averages. Poll a faster register
      if it has one.

  slowdown-exceeded:
    explains: [capping, caps-exhausted]
    group: Power
    severities: [warning]
    subject: a job
    meaning: >-
      It draws all that its cap allows, and by its speed curve that cap slows it by more than the
      bound that it or its class sets.
    did: >-
      wattkeep put protection first. It holds the job at the cap that a device needs, and raises it
      when there is room.
    next: >-
      Run `wattkeep explain` for the job. Pause or move other work under the device that the alert
      names, or give the job a higher priority.

  capping:
    explains: [overload, caps-exhausted]
    group: Power
    severities: [info]
    subject: a rack, panel, switchboard, MSB or building, or the site
    meaning: >-
      It has passed `dimmer.trigger` of its limit, by measurement or by the worst case of missing
      readings. This is normal on a full site.
    did: >-
      wattkeep commands lower caps for jobs under the device, lowest priority first, and raises
      them in steps once there is room.
    next: >-
      Nothing is needed now. If it keeps returning, move work away from the device;
      `wattkeep explain RUN --job NAME` shows what a job lost in a saved run.

  capacity-lost:
    explains: [drain-rack, capping, overload, caps-exhausted, sensor-missing, agent-unreachable, link-fault,
      swap-node]
    group: Power
    severities: [warning]
    subject: a rack
    meaning: Some of its PSUs have failed or lost their feed. The alert names them.
    did: >-
      While any PSU works, wattkeep limits the rack to what the working ones can carry. Unless
      `dimmer.enabled` is off, it commands lower caps for the rack's jobs if they need more.
    next: >-
      Check the feed's breaker if a whole shelf or several racks are affected. Otherwise replace
      the PSUs that the alert names.

  drain-rack:
    explains: [capacity-lost, capping]
    group: Power
    severities: [critical]
    subject: a rack
    meaning: >-
      It has lost PSUs, and the cap that it needs costs a job more than `dimmer.drain_slowdown` of
      its speed.
    did: >-
      wattkeep commands the rack's cap for every GPU of the job, since a job runs at the speed of
      its slowest GPU. It does not move the job.
    next: >-
      Drain the rack in the scheduler, and restart the job on other racks. Then restore the rack's
      feed or replace its failed PSUs.

  frozen:
    group: Orders
    severities: [info]
    subject: the site
    meaning: An operator has frozen the caps. A freeze does not end by itself.
    did: wattkeep raises no job's cap. It still cuts caps to protect a device or to curtail.
    next: >-
      Run `wattkeep control resume` once the reason for the freeze has passed. Until then, every
      job that is cut stays slow.

  curtailment:
    explains: [capping]
    group: Orders
    severities: [info]
    subject: the site
    meaning: >-
      An operator has ordered the site under a power. The alert lasts from the order until the
      limit has ramped back up.
    did: >-
      wattkeep ramps the site's limit down to the ordered power, and back up after the end. Unless
      `dimmer.enabled` is off, it commands caps to stay under that limit.
    next: >-
      Nothing is needed if the order is right. `wattkeep control status` lists all, and
      `wattkeep control curtail --end` ends it early.

  curtailment-infeasible:
    explains: [curtailment, capping]
    group: Orders
    severities: [critical]
    subject: the site
    meaning: >-
      Caps cannot meet the order: the site draws too much with every job at its lowest cap, or the
      ordered ramp arrives after the start. The alert says which.
    did: >-
      wattkeep keeps the order, and lowers the site's limit no faster than the ordered ramp. It
      cuts no job below its lowest allowed cap, and pauses none.
    next: >-
      Pause jobs worth the power that the alert gives or, if the ramp is too slow, give
      the order again as `wattkeep control curtail --to POWER --duration TIME --ramp RAMP`, with a
      steeper ramp. Tell the grid operator if the order will be missed.

  silence:
    group: Orders
    severities: [info]
    subject: a rule at a place
    meaning: >-
      An operator has silenced these alerts with `wattkeep control silence`.
    did: >-
      wattkeep still raises and shows them, and tells no receiver until the silence ends.
    next: >-
      Nothing. To end it early, name the same rules and places to `wattkeep control silence --end`.

  acknowledged:
    group: Orders
    severities: [info]
    subject: the id of an alert
    meaning: >-
      Someone has taken that alert on with `wattkeep control acknowledge`.
    did: >-
      wattkeep pages about its incident again only if that grows graver, and tells of its end.
    next: >-
      Nothing. `wattkeep control status` says who took it on.

  maintenance:
    group: Orders
    severities: [info]
    subject: the name or pattern in the order
    meaning: An operator has announced work on these places. The alert lasts as long as the window.
    did: >-
      wattkeep goes on protecting the places and keeping their alerts. It tells receivers of no new
      one but `overload`, `caps-exhausted`, `breaker-heat` and its own faults, until the window ends.
    next: >-
      Nothing is needed. To end the window early, run `wattkeep control maintenance NAME` again
      with a short duration.

  no-data:
    explains: [sensor-missing, field-missing, collector-slow, collector-late, agent-unreachable,
      capping, cooling-blind]
    group: Sensors
    severities: [critical]
    subject: an MSB
    meaning: >-
      No reading from under it has reached a decision for 3 s. Its other alerts stay open until it
      is heard again.
    did: >-
      wattkeep raises no cap of a job under the MSB. Unless `dimmer.enabled` is off, after
      `dimmer.silent_hold_s` it commands the fallback cap for those jobs, where the site has one.
    next: >-
      Run `wattkeep check --config FILE` to test the live set-up. If every MSB is silent, look at
      the gateway and the workers; if only this one, at its collectors and their network.

  sensor-missing:
    explains: [agent-unreachable, capping]
    group: Sensors
    severities: [warning]
    subject: a device, or its MSB when more than five under it are affected
    meaning: >-
      Its meter, PSUs or hosts have given no fresh reading for longer than `sensors.missing_s`,
      while others under the same MSB report.
    did: >-
      wattkeep uses other sensors where they measure the same power, and counts the rest at its
      worst case. That can cap jobs which would otherwise run free.
    next: >-
      Check the collector of the sensors that the alert names. If it is sending, compare its names
      with the site file and `gateway.names`, and read the dead-letter topic.

  sensor-frozen:
    group: Sensors
    severities: [warning]
    subject: a device, or its MSB when more than five under it are affected
    meaning: >-
      A reading has stood exactly still while another sensor of the same power moved away by more
      than `sensors.frozen_gap`.
    did: >-
      wattkeep ignores the sensor until its value moves. It uses other sensors where they measure
      the same power, and counts the rest at its worst case.
    next: >-
      Restart the collector of the sensors that the alert names. If the value still stands, restart
      the meter's or the power shelf's controller.

  sensor-contradicted:
    group: Sensors
    severities: [warning]
    subject: a device, or its MSB when more than five under it are affected
    meaning: >-
      A meter or a rack's PSUs read less than what passes through them, by more than
      `sensors.contradiction`.
    did: >-
      wattkeep ignores the sensor until it agrees again. It uses other sensors where they measure
      the same power, and counts the rest at its worst case.
    next: >-
      Check the sensor's unit in `gateway.rules`, then its wiring and current transformers. If it
      is right, the site file puts load under it that hangs elsewhere.

  calibration-drift:
    group: Sensors
    severities: [warning]
    subject: a device with a meter
    meaning: >-
      The meter and the PSUs under it differ by more than `calibration.max_correction`, or the
      learnt correction has missed two minutes in a row by more than `calibration.drift`.
    did: >-
      wattkeep goes on correcting the PSUs' readings towards the meter, by at most
      `calibration.max_correction`. It cannot tell which of the two is wrong.
    next: >-
      Look for a load on the device that the site file lacks, or one that was just added or
      removed. If there is none, check the meter and the PSUs against a portable meter.

  wrong-panel:
    group: Sensors
    severities: [warning]
    subject: the metered device that reads more than its PSUs
    meaning: >-
      One meter reads more than its PSUs, and another under the same MSB about as much less. A rack
      probably hangs on the first, while the site file puts it under the second.
    did: >-
      wattkeep keeps to the site file, so in an overload of either device it may cap the wrong jobs.
    next: >-
      Trace the feeds of the racks under the two devices that the alert names. Correct the site
      file, test it with `wattkeep check SITE`, and put it in force with `wattkeep control reload`.

  field-missing:
    group: Collectors
    severities: [warning]
    subject: an MSB and a field or, in a replay, a device
    meaning: A device's other fields go on arriving, and one that wattkeep reads does not.
    did: wattkeep treats the reading as absent, and never as zero.
    next: >-
      Check that the field that the alert names is still in the collector's list. Then check the
      driver or firmware of the devices, since an upgrade can drop or rename a field.

  series-conflict:
    explains: [sensor-missing, capping]
    group: Collectors
    severities: [warning]
    subject: a metered device or a PSU
    meaning: >-
      Two series give its power, and neither a tag nor a rule says that they are parts of it. The
      alert names them.
    did: >-
      wattkeep trusts neither, since each may be only a half. It counts the device from its other
      sensors, or else at its worst case.
    next: >-
      If they add up to the device, give them an entry in `gateway.rules` with their number of
      parts. Otherwise pass over all but one with a rule that reads nothing.

  parts-missing:
    explains: [sensor-missing, capping]
    group: Collectors
    severities: [warning]
    subject: a metered device
    meaning: >-
      Its power is the sum of its feeds, lines or outlets, and some of them do not report.
    did: >-
      wattkeep does not use a sum with a part missing. It counts the device from its other sensors,
      or else at its worst case.
    next: >-
      Check the meters of the parts that the alert names. If the device has fewer parts than it
      had, or than is usual, give their number in `gateway.rules` and restart the gateway.

  collector-slow:
    group: Collectors
    severities: [warning]
    subject: an MSB
    meaning: >-
      Power readings under it come, or change, more than 7 s apart. That is too slow for the window
      that protects breakers.
    did: >-
      wattkeep holds each reading for up to `sensors.stale_s`, and then treats it as absent. It can
      see an overload only as often as the readings change.
    next: >-
      Set `interval = "1s"` and `flush_interval = "1s"` in Telegraf, or `--collect-interval 1000`
      in dcgm-exporter. For what the gateway scrapes itself, lower `gateway.scrape.interval_s`.

  collector-late:
    group: Collectors
    severities: [warning]
    subject: an MSB
    meaning: All the power readings of some devices under it arrive after their tick is sealed.
    did: wattkeep counts the late readings and drops them, so those sensors are treated as absent.
    next: >-
      Set `flush_interval = "1s"` in Telegraf, and check the clocks of the collectors and the
      gateway. If the delay cannot be removed, raise `gateway.grace_s` and restart the gateway.

  jobs-stale:
    group: Collectors
    severities: [warning]
    subject: the word "jobs"
    meaning: The gateway could not refresh its list of jobs. The alert gives the cause.
    did: >-
      wattkeep keeps the last list that it read, if any, and tries again every
      `gateway.jobs.refresh_s`. Jobs that have started or moved since may be capped with the wrong
      priority.
    next: >-
      As the gateway's user, run the command or read the file that `gateway.jobs` names, and mend
      the error that the alert quotes.

  job-unlisted:
    group: Collectors
    severities: [warning]
    subject: an MSB
    meaning: >-
      GPUs under it have drawn over 35% of their highest limit for a minute, and the list of jobs
      has none on them.
    did: >-
      wattkeep treats them as one job in each rack. Unless a class of the site is marked for them, it
      has the lowest priority and is cut first.
    next: >-
      As the gateway's user, run the command that `gateway.jobs` names, and make that user an
      operator if Slurm keeps jobs private. Otherwise look for work outside the listed schedulers.

  new-device:
    group: Collectors
    severities: [warning]
    subject: the site
    meaning: In a replay from a pipe, a device has appeared that was not there at the start.
    did: wattkeep leaves the device out of the total, which is therefore too low.
    next: >-
      Start the replay again while every device reports, or list every meter and PSU in a site file
      and give it to `wattkeep replay --site FILE`.

  agent-write-failed:
    group: Agents
    severities: [critical]
    subject: a host, or its MSB when more than five under it are affected
    meaning: >-
      A GPU refuses or ignores a limit or floor, or its lowest limit is above the cap. Caps may not
      hold there.
    did: >-
      The agent tries a failed write again, with a back-off. If the cap is under the hardware's
      lowest limit, it sets that lowest limit.
    next: >-
      Read the cause in the alert or the agent's log, and check the agent's permissions, that power
      capping is not locked, and the platform's lowest cap. Drain the host if that cannot be mended.

  agent-unreachable:
    group: Agents
    severities: [warning]
    subject: a host, or its MSB when more than five under it are affected
    meaning: The agent can neither read nor cap a GPU, through NVML or through its BMC.
    did: >-
      The agent keeps trying, with a back-off, and the GPU keeps the limit that it had. Power that
      no other sensor measures counts at its worst case.
    next: >-
      Run `nvidia-smi` on the host or, with Redfish, check the BMC and its address and credentials
      in `agent.bmcs`. Drain the host if it stays out of reach.

  agent-drift:
    group: Agents
    severities: [warning]
    subject: a host, or its MSB when more than five under it are affected
    meaning: Something other than wattkeep has raised a GPU's limit, or holds it under the cap.
    did: >-
      The agent sets a limit that was raised over the cap back at its next reading. It leaves a
      lowered limit alone.
    next: >-
      Find the other writer, such as a job prolog, a BMC policy or a second agent, and stop it.
      Then raise a lowered limit by hand, or restart the agent.

  agent-floor-unsupported:
    group: Agents
    severities: [info]
    subject: an MSB
    meaning: A power floor is commanded, and on GPUs under it no training job holds that floor.
    did: >-
      The agent applies caps as usual, and no floor, so the swings of these GPUs are not smoothed.
    next: >-
      Attach the training library to the job, if the grid's limit is at risk. To stop asking for
      floors, turn `smoother.enabled` off and run `wattkeep control reload`.

  oscillation:
    group: Grid
    severities: [info, warning, critical]
    subject: the site, or an MSB with a swing that the site does not show
    meaning: >-
      Power swings at a steady frequency. It is a warning from `oscillation.warning_amplitude` of
      the mean, and critical from `oscillation.critical_amplitude`.
    did: >-
      wattkeep measures the swing, and names the job behind it if one stands out. It commands a
      power floor only where a swing limit of `grid.profile` calls for one.
    next: >-
      Ask the owner of the job that the alert names to smooth its load; if none is named, look for
      jobs or plant with that cycle. For floors, set `grid.profile` to the grid operator's limits
      and run `wattkeep control reload`.

  swing-limit:
    explains: [oscillation, smoothing-shed, smoothing-insufficient]
    group: Grid
    severities: [critical]
    subject: the site
    meaning: The site's power swings by more than `grid.profile` allows.
    did: >-
      Unless `smoother.enabled` is off, wattkeep commands a rising power floor for the jobs that it
      finds behind the swing, except where power is short. It lowers no cap for a swing.
    next: >-
      Pause or slow the job that the site's `oscillation` alert names, if the swing lasts. Then look
      for `smoothing-insufficient`, `smoothing-shed` or `agent-floor-unsupported`, which say why a
      floor did not hold it.

  ramp-limit:
    group: Grid
    severities: [critical]
    subject: the site
    meaning: The site's power has risen or fallen faster than `grid.profile` allows.
    did: >-
      With `grid.stage_ramps` on and a known platform, wattkeep tells hosts to ramp job starts and
      stops, and paces cap releases. It never slows a cut, and cannot slow other load.
    next: >-
      Find what moved at the alert's start: a large job, a protective cut, a lost feed or other
      plant. If it was a job, check that `grid.stage_ramps` is on and that its hosts run
      `wattkeep agent --enforce SCOPE`, or lower `grid.aim`.

  smoothing-shed:
    group: Grid
    severities: [warning]
    subject: a job
    meaning: >-
      The site swings past the grid's limit, and the job can have no floor, because power is short
      or unknown where it runs.
    did: >-
      wattkeep commands no floor for the job, since a floor burns power and protection comes first.
      It allows one again after `smoother.shed_s` without a shortage.
    next: >-
      Pause the job, or make room by pausing lower-priority work under the devices that have a
      `capping` alert. If an MSB has `no-data`, restore its readings.

  smoothing-insufficient:
    group: Grid
    severities: [critical]
    subject: a job
    meaning: The job has the highest floor allowed, and the site still swings past the grid's limit.
    did: >-
      wattkeep keeps commanding the floor that `smoother.max_floor` allows. It does not lower the
      job's cap for a swing.
    next: >-
      Pause the job, or hold it to the cap that the alert gives: `dimmer.gpu_limit_w` and
      `wattkeep control reload` do that for every job. Raise `smoother.max_floor` only if the
      hardware takes a higher floor.

  coolant-lost:
    explains: [overheating]
    group: Cooling
    severities: [critical]
    subject: a coolant loop, which has its rack's name unless the site lists its loops
    meaning: Its flow is under `cooling.min_flow` of its design flow.
    did: >-
      Unless `cooling.cap` or `dimmer.enabled` is off, wattkeep commands a cap for every job on the
      loop's racks, down to what the flow that is left can carry. It raises the cap in steps once
      the flow is back and the GPUs are cool.
    next: >-
      Check the loop's pump, valves and couplings, and look for a leak. Drain its racks if the flow
      cannot be restored at once: the cap slows their whole jobs, and with no flow at all even the
      lowest cap does not keep them cool.

  overheating:
    explains: [coolant-lost]
    group: Cooling
    severities: [warning]
    subject: a rack
    meaning: >-
      Its hottest GPU has passed `cooling.max_die_c`. The alert lasts for as long as the rack needs
      a cap to stay under it.
    did: >-
      Unless `cooling.cap` or `dimmer.enabled` is off, wattkeep commands lower caps for every job
      on the rack, whatever its priority, and raises them in steps as it cools.
    next: >-
      Check the rack's coolant flow and supply temperature, then its filters and cold plates.
      `wattkeep explain RUN --job NAME` shows what a job lost in a saved run.

  cooling-blind:
    group: Cooling
    severities: [warning]
    subject: an MSB
    meaning: >-
      Cooling sensors under it that used to report have been silent for `cooling.stale_s`, or its
      frames come from a site file with other loops.
    did: >-
      wattkeep gives the figures that need them as unknown, and raises no cap that a silent flow or
      die sensor would have to justify. It cannot see those racks overheat.
    next: >-
      Check the collector of the sensors that the alert names, and its entries in `gateway.rules`.

  high-pue:
    group: Cooling
    severities: [warning]
    subject: the site
    meaning: Its interim PUE over `cooling.pue_window_s` is above `cooling.max_pue`.
    did: >-
      wattkeep caps nothing for it. It works out what less overhead, lower caps and fewer senders
      would each do to total power, to total energy for the same work, and to the PUE.
    next: >-
      Choose by total energy, since cutting IT load raises the PUE even where it saves energy. If
      the site is lightly loaded, turn down pumps and chillers, or give it more work.

  link-fault:
    group: Fabric
    severities: [warning]
    subject: a port, a cable, a host or a switch
    meaning: >-
      It is down, flapping, lossy or rebooting, or an error counter stands at its maximum. A link
      that has relapsed stays open through its probation. On a fabric of planes, a single link
      between two switches goes on the repair list instead.
    did: >-
      With `fabric.reroute` on, wattkeep commands a fabric's faulty links out, as far as is safe,
      until they are clean, which on a fabric of cables takes a port agent. It only reports a host
      that is down or rebooting, a full counter, and ports outside a fabric.
    next: >-
      Check the cable and optics of a port, or the power of a host or switch, and clear a counter
      that is full. Announce repairs with `wattkeep control maintenance`, so that they raise
      nothing.

  swap-node:
    explains: [link-fault]
    group: Fabric
    severities: [critical]
    subject: a host
    meaning: >-
      At least half of the ports of one of its NICs are faulty, which slows the whole job that uses
      it.
    did: >-
      wattkeep reroutes what it safely can, unless `fabric.reroute` is off, but that cannot restore
      the NIC's bandwidth. It does not move the job.
    next: >-
      Drain the host, and give its job spare GPUs of the same rack. Then check the NIC and its
      cables, under `wattkeep control maintenance`.
