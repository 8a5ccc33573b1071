//! The figures of one command, run again and again.

use std::collections::{BTreeMap, HashMap};

use smitap::Domain;
use smitap::job::Summary;
use smitap_core::energy::Energy;
use smitap_core::stats::Running;

/// The whole run or one region, with a value for each run that had one.
#[derive(Clone, Default)]
pub struct RunStatistics {
    pub joules: Running,
    pub seconds: Running,
    /// These two are empty unless it is a region with work.
    pub work: Running,
    pub per_work: Running,
    /// The energy of all runs together, which has the doubts of each.
    pub energy: Energy,
}

impl RunStatistics {
    /// The mean of the runs' figures, with the means of their bounds.
    pub fn mean_energy(&self) -> Energy {
        self.energy.scaled(1.0 / self.joules.count().max(1) as f64)
    }

    fn push(&mut self, energy: Energy, seconds: f64) {
        energy.joules().into_iter().for_each(|joules| self.joules.push(joules));
        self.seconds.push(seconds);
        self.energy.add(energy);
    }
}

/// The summary of a time in which no command ran.
pub struct Idle(pub Summary);

impl Idle {
    /// The mean power of the GPUs, or of a domain.
    pub fn watts(&self, domain: Option<Domain>) -> Option<f64> {
        joules(&self.0, domain).filter(|_| self.0.elapsed_s > 0.0).map(|joules| joules / self.0.elapsed_s)
    }

    /// What a run used beyond what the idle node would have in its time. Noise can make it negative.
    pub fn joules_above(&self, run: &Summary, domain: Option<Domain>) -> Option<f64> {
        Some(joules(run, domain)? - self.watts(domain)? * run.elapsed_s)
    }
}

/// A live run has one host, and so each domain once.
fn joules(run: &Summary, domain: Option<Domain>) -> Option<f64> {
    domain
        .map_or(Some(run.energy), |domain| Some(run.domains.iter().find(|own| own.domain == domain)?.energy))?
        .joules()
}

#[derive(Default)]
pub struct Repeats {
    pub total: RunStatistics,
    /// Each run's joules times its seconds.
    pub product: Running,
    pub above_idle: Running,
    /// The rest of the node, each part with its joules above idle.
    pub domains: BTreeMap<Domain, (RunStatistics, Running)>,
    /// In order of first appearance.
    pub regions: Vec<(String, RunStatistics)>,
    region_places: HashMap<String, usize>,
    /// Each run's energy and seconds, in order.
    pub runs: Vec<(Energy, f64)>,
}

impl Repeats {
    pub fn push(&mut self, run: &Summary, idle: Option<&Idle>) {
        self.total.push(run.energy, run.elapsed_s);
        self.runs.push((run.energy, run.elapsed_s));
        run.energy.joules().into_iter().for_each(|joules| self.product.push(joules * run.elapsed_s));
        let above = |domain| idle.and_then(|idle| idle.joules_above(run, domain)).into_iter();
        above(None).for_each(|joules| self.above_idle.push(joules));
        for part in &run.domains {
            let (series, above_idle) = self.domains.entry(part.domain).or_default();
            series.push(part.energy, run.elapsed_s);
            above(Some(part.domain)).for_each(|joules| above_idle.push(joules));
        }
        for region in &run.regions {
            let place = *self.region_places.entry(region.name.clone()).or_insert(self.regions.len());
            if place == self.regions.len() {
                self.regions.push((region.name.clone(), RunStatistics::default()));
            }
            let series = &mut self.regions[place].1;
            series.push(region.energy, region.elapsed_s());
            region.work.into_iter().for_each(|work| series.work.push(work));
            region.joules_per_work().into_iter().for_each(|joules| series.per_work.push(joules));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use smitap::job::RegionSummary;
    use smitap_core::energy::EnergyParts;

    use super::super::comparison::Comparison;
    use super::super::gate::{Limit, judge};
    use super::super::side::{Figures, Side};
    use super::super::statistics::{Estimate, Ratio, Slack};
    use super::*;

    /// A seeded load of 2 s at 400 W. Its time varies by 3 % from run to run, and its power by 2 %.
    struct Load(u64);

    impl Load {
        fn uniform(&mut self) -> f64 {
            self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            ((self.0 >> 11) + 1) as f64 / (1u64 << 53) as f64
        }

        fn normal(&mut self) -> f64 {
            (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos()
        }

        fn repeats(&mut self, count: usize, scale: f64) -> Repeats {
            let mut repeats = Repeats::default();
            for _ in 0..count {
                let elapsed_s = 2.0 * (1.0 + 0.03 * self.normal());
                let joules = scale * 400.0 * (1.0 + 0.02 * self.normal()) * elapsed_s;
                let (mut region, mut run) = (RegionSummary::default(), Summary::default());
                (region.name, region.energy) = ("half".into(), energy(joules / 2.0));
                (run.elapsed_s, run.energy, run.regions) = (elapsed_s, energy(joules), vec![region]);
                repeats.push(&run, None);
            }
            repeats
        }
    }

    /// Ten runs with 2 % of noise and bounds of 0.2 %, all of whose energy is that of one region with this much work.
    fn side(load: &mut Load, scale: f64, work: f64) -> Side {
        let (mut joules, mut per_work) = (Running::default(), Running::default());
        for value in (0..10).map(|_| scale * work * (1.0 + 0.02 * load.normal())) {
            joules.push(value);
            per_work.push(value / work);
        }
        let total =
            Figures { joules: Estimate::of(&joules), slack: Slack([0.998, 1.002]), ..Figures::default() };
        let region = Figures { work: Some(work), per_work: Estimate::of(&per_work), ..total.clone() };
        Side { total, regions: vec![("step".into(), region)], complete: true, ..Side::default() }
    }

    #[test]
    fn a_gate_of_one_percent_passes_the_unchanged_and_fails_five_percent_more() {
        let mut load = Load(27);
        for (scale, work, expected) in [
            (1.0, 800.0, 0..=50),
            (1.05, 800.0, 900..=1000),
            (1.0, 1600.0, 0..=50),
            (1.05, 400.0, 900..=1000),
        ] {
            let mut fails = || {
                let comparison = Comparison::new([side(&mut load, 1.0, 800.0), side(&mut load, scale, work)]);
                !judge(&comparison, Limit(1.0)).unwrap().is_empty()
            };
            let failures = (0..1000).filter(|_| fails()).count();
            println!("{scale} times the joules for each of {work} units: {failures} of 1000 fail");
            assert!(expected.contains(&failures), "{scale} for each of {work}: {failures}");
        }
    }

    fn energy(joules: f64) -> Energy {
        EnergyParts { estimate: Some(joules * 1e6), ..EnergyParts::default() }.into()
    }

    #[test]
    fn the_intervals_hold_the_truth_in_93_to_97_percent_of_1000_trials() {
        for count in [3, 10] {
            let (mut load, mut held) = (Load(count as u64), [0; 4]);
            for _ in 0..1000 {
                let (a, b) = (load.repeats(count, 1.0), load.repeats(count + 2, 0.9));
                let mean = |values| Estimate::of(values).unwrap().interval();
                let ratio = Ratio::new(Estimate::of(&a.total.joules), Estimate::of(&b.total.joules));
                let intervals = [
                    mean(&a.total.joules),
                    mean(&a.total.seconds),
                    mean(&b.regions[0].1.joules),
                    ratio.interval,
                ];
                for ((held, interval), truth) in held.iter_mut().zip(intervals).zip([800.0, 2.0, 360.0, 0.9])
                {
                    *held += u32::from(interval.is_some_and(|[low, high]| (low..=high).contains(&truth)));
                }
            }
            println!("{count} repeats: {held:?}");
            assert!(held.iter().all(|held| (930..=970).contains(held)), "{count} repeats: {held:?}");
        }
    }
}
