//! The facility's energy and CO2 for a run, from the factors of the user's site.

use serde::Serialize;
use smitap::Domain;
use smitap::job::Summary;
use smitap_core::energy::Energy;

use super::layout::digits;

pub const JOULES_PER_KWH: f64 = 3.6e6;

/// The factors of a site. smitap has none of its own, because they differ by an order of magnitude between sites.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pue: Option<f64>,
    carbon: Option<f64>,
}

/// A factor's names, and what it may be.
struct Factor {
    variable: &'static str,
    least: f64,
    meaning: &'static str,
}

const PUE: Factor = Factor { variable: "SMITAP_PUE", least: 1.0, meaning: "a PUE of 1 or more, such as 1.2" };
const CARBON: Factor = Factor {
    variable: "SMITAP_CARBON",
    least: 0.0,
    meaning: "0 or more grams of CO2 for each kWh, such as 400 or 52.5",
};

impl Factor {
    /// The value that was given under `name`, or else the variable's.
    fn value(&self, name: &str, given: Option<&str>) -> Result<Option<f64>, String> {
        let inherited = smitap_node::os::env::variable(self.variable);
        let inherited = inherited.as_ref().map(|text| text.to_string_lossy());
        let name = if given.is_some() { name } else { self.variable };
        let number = |text: &str| {
            let number =
                text.trim().parse().ok().filter(|number| (self.least..f64::INFINITY).contains(number));
            number.ok_or_else(|| format!("{name} is {text:?}, not {}", self.meaning))
        };
        given.or(inherited.as_deref()).map(number).transpose()
    }
}

impl Site {
    /// What is not given comes from the environment. Messages put `prefix` before the names `pue` and `carbon`.
    pub fn new(prefix: &str, pue: Option<&str>, carbon: Option<&str>) -> Result<Self, String> {
        Ok(Self {
            pue: PUE.value(&format!("{prefix}pue"), pue)?,
            carbon: CARBON.value(&format!("{prefix}carbon"), carbon)?,
        })
    }
}

#[derive(Serialize)]
pub struct Footprint {
    pub facility_kwh: Option<f64>,
    pub co2_g: Option<f64>,
    #[serde(rename = "footprint")]
    pub basis: FootprintInputs,
}

/// What the two figures are made of.
#[derive(Serialize)]
pub struct FootprintInputs {
    pue: Option<f64>,
    carbon_g_per_kwh: Option<f64>,
    /// `gpus` and the domains beside them, or else `node`.
    pub covers: Vec<&'static str>,
    measured_kwh: Option<f64>,
    pub quality: &'static str,
}

impl Footprint {
    /// None if the site has neither factor.
    pub fn new(summary: &Summary, Site { pue, carbon }: Site) -> Option<Self> {
        pue.or(carbon)?;
        let (covers, energy) = widest(summary);
        let measured_kwh = energy.joules().map(|joules| joules / JOULES_PER_KWH);
        let facility_kwh = measured_kwh.zip(pue).map(|(kwh, pue)| kwh * pue);
        Some(Self {
            facility_kwh,
            co2_g: facility_kwh.or(measured_kwh).zip(carbon).map(|(kwh, grams)| kwh * grams),
            basis: FootprintInputs {
                pue,
                carbon_g_per_kwh: carbon,
                covers,
                measured_kwh,
                quality: energy.quality(),
            },
        })
    }

    /// A line for the table.
    pub fn sentence(&self) -> String {
        let FootprintInputs { pue, carbon_g_per_kwh, covers, measured_kwh, .. } = &self.basis;
        let Some(kwh) = measured_kwh else { return "The footprint is unknown, as the energy is.".into() };
        let parts = match covers[..] {
            ["node"] => "the whole node".into(),
            _ => covers.join(", ").replace("gpus", "the GPUs").replace("cpu", "the CPUs") + " only",
        };
        let facility = self.facility_kwh.zip(*pue);
        let facility =
            facility.map(|(kwh, pue)| format!("; {} kWh in the facility at a PUE of {pue}", digits(kwh)));
        let co2 = self.co2_g.zip(*carbon_g_per_kwh);
        let co2 = co2.map(|(grams, rate)| format!("; {} g of CO2 at {rate} g/kWh", digits(grams)));
        format!(
            "Footprint of {parts}: {} kWh{}{}",
            digits(*kwh),
            facility.unwrap_or_default(),
            co2.unwrap_or_default()
        )
    }
}

/// The most that is known of the job's own energy, with no part counted twice, and the names of its parts. A domain
/// counts only if every node has it and no other job shares it.
fn widest(summary: &Summary) -> (Vec<&'static str>, Energy) {
    let of_all_nodes = |domain: Domain| {
        let parts: Vec<_> = summary.domains.iter().filter(|part| part.domain == domain).collect();
        let energy: Energy = parts.iter().map(|part| part.energy).sum();
        let is_own = energy.verdict().doubts().all(|doubt| doubt != "shared");
        let is_whole =
            parts.len() == summary.nodes().count() && parts.iter().all(|part| part.energy.joules().is_some());
        (is_own && is_whole && !parts.is_empty()).then_some(parts)
    };
    // A `node` without bounds is that of the GPUs' baseboard, which has neither the CPUs nor their memory.
    let node = of_all_nodes(Domain::Node).map(|parts| parts.iter().map(|part| part.energy).sum::<Energy>());
    if let Some(node) = node.filter(|node| node.bounds().is_some()) {
        return (vec![Domain::Node.name()], node);
    }
    let (mut covers, mut energy) = (vec!["gpus"], summary.energy);
    for domain in [Domain::Cpu, Domain::Memory].into_iter().filter(|_| summary.energy.joules().is_some()) {
        let Some(parts) = of_all_nodes(domain) else { continue };
        covers.push(domain.name());
        parts.iter().filter(|part| !part.in_packages).for_each(|part| energy.add(part.energy));
    }
    (covers, energy)
}
