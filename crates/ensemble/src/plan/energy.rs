//! The energy of several shares together. A sensor shows a whole package or card to each worker on it,
//! so the time that workers had in common counts once.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::SystemTime;

use rhocast_core::Result;

use super::{Plan, Worked};
use crate::Ensemble;
use crate::format::plan::sha256;
use crate::format::result::Metered;

/// One call on a sensor's time line, whose seconds count from its first worker's start.
struct Call {
    /// When its worker was calling the kernel.
    window: Range<f64>,
    start_s: f64,
    time_s: f64,
    energy_j: f64,
    is_warm: bool,
}

/// The wall clock, which all workers on a host share.
pub fn now_s() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// The sensor on this `part` of the host, from `start_s` until now.
pub fn metered(part: &str, start_s: f64) -> Option<Metered> {
    // A share may go to another site, which need not learn the host's name.
    let host = sha256(rhocast_energy::host()?.as_bytes());
    Some(Metered { sensor: format!("{} {part}", &host[..16]), start_s, end_s: now_s() })
}

/// A warm call stands for any of the many in its window. So it is put inside the call of a worker that
/// ran beside it, whose draw is in its figure. The calls come in the order of their starts.
fn aligned(calls: Vec<Call>) -> Vec<Call> {
    let (warm, mut fixed): (Vec<_>, Vec<_>) = calls.into_iter().partition(|call| call.is_warm);
    let mut moved = Vec::new();
    for call in warm {
        let is_beside = |other: &&Call| {
            other.window.start < call.window.end && call.window.start < other.window.end
        };
        match fixed.iter().find(is_beside) {
            Some(other) => {
                let latest_s = other.start_s + other.time_s - call.time_s;
                moved.push(Call { start_s: call.start_s.min(latest_s).max(other.start_s), ..call });
            }
            None => fixed.push(call),
        }
    }
    fixed.into_iter().chain(moved).collect()
}

/// Σ energy · (the fraction of the call that no longer one covers). A call's figure already holds all
/// that ran within it.
fn counted_once(mut calls: Vec<Call>) -> f64 {
    calls.sort_by(|a, b| b.time_s.total_cmp(&a.time_s));
    let (mut total, mut longer) = (0.0, Vec::<Range<f64>>::new());
    for Call { start_s, time_s, energy_j, .. } in calls {
        let (end_s, mut reached_s, mut covered_s) = (start_s + time_s, start_s, 0.0);
        for other in &longer {
            covered_s += (other.end.min(end_s) - other.start.max(reached_s)).max(0.0);
            reached_s = reached_s.max(other.end);
        }
        total += energy_j * (1.0 - covered_s / time_s).max(0.0);
        longer.insert(longer.partition_point(|other| other.start < start_s), start_s..end_s);
    }
    total
}

impl Plan {
    /// Where the share of a processor does not say where and when it ran, assumes what the plan's scripts
    /// do: all devices start together, on their `hosts`, or else filling one node's cores after another.
    pub(super) fn assume_sensors(&self, shares: &mut [Worked]) -> Result<()> {
        if shares.iter().all(|worked| worked.metered.is_some() || worked.energy_j.is_none()) {
            return Ok(());
        }
        let (ensemble, mut taken) = (Ensemble::of(&self.file)?, BTreeMap::new());
        let host = |(member, index): (usize, usize)| {
            let member = &self.file.members[member];
            let machine = &ensemble.machines[&member.machine].0;
            let cores = machine.shape().cores as usize;
            let threads = member.threads.unwrap_or(cores).clamp(1, cores);
            let nodes = (&member.site, &member.partition, &member.machine);
            ensemble.api(member).is_none().then(|| match member.host(index) {
                Some(host) => format!("{:?} {host}", member.site),
                None => {
                    let (node, used): &mut (usize, usize) = taken.entry(nodes).or_default();
                    if *used + threads > cores {
                        (*node, *used) = (*node + 1, 0);
                    }
                    *used += threads;
                    format!("{nodes:?} {node}")
                }
            })
        };
        let hosts: Vec<Option<String>> = self.file.devices().into_iter().map(host).collect();
        let mut busy_s = vec![0.0; hosts.len()];
        for worked in shares.iter_mut().filter(|worked| worked.metered.is_none()) {
            let (device, processor) = (worked.share.device, worked.processor());
            let Some((host, processor)) = hosts[device].as_ref().zip(processor) else { continue };
            let (sensor, start_s) = (format!("{host} {processor}"), busy_s[device]);
            busy_s[device] += worked.time_s.unwrap_or(0.0);
            worked.metered = Some(Metered { sensor, start_s, end_s: busy_s[device] });
        }
        Ok(())
    }
}

impl Worked {
    /// The energy of these shares, if each one's is known.
    #[doc(hidden)]
    pub fn total_energy_j(shares: &[Worked]) -> Option<f64> {
        let (mut total, mut sensors) = (0.0, BTreeMap::<&str, Vec<_>>::new());
        for worked in shares {
            match (&worked.metered, worked.time_s.filter(|time_s| *time_s > 0.0), worked.energy_j?)
            {
                (Some(metered), Some(time_s), energy_j) => {
                    let own = (metered, time_s, energy_j, worked.is_warm);
                    sensors.entry(&metered.sensor).or_default().push(own);
                }
                (.., energy_j) => total += energy_j,
            }
        }
        for mut workers in sensors.into_values() {
            workers.sort_by(|a, b| a.0.start_s.total_cmp(&b.0.start_s));
            let first_s = workers[0].0.start_s;
            let call = |(metered, time_s, energy_j, is_warm): (&Metered, _, _, _)| {
                let window = metered.start_s - first_s..metered.end_s - first_s;
                Call { start_s: window.start, window, time_s, energy_j, is_warm }
            };
            total += counted_once(aligned(workers.into_iter().map(call).collect()));
        }
        Some(total)
    }

    /// The name of the processor that it ran on, as in `2 threads of NAME`.
    fn processor(&self) -> Option<&str> {
        let (threads, name) = self.ran_on.split_once(" of ")?;
        threads.contains(" thread").then_some(name)
    }
}
