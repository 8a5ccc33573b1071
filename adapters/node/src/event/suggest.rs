//! The names that an unknown one may have meant.

use smitap_core::Key;

use super::synonyms;
use crate::order::Order;

const SUGGESTIONS: usize = 3;

/// How near a name is to what was typed, nearest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Nearness {
    /// The name is a typing slip away, with this many edits.
    Slip(usize),
    /// The name begins with what was typed, which is several words and at least half of the name.
    Begun,
    Synonym,
    /// It is this many edits away. This and the next are offered only when there is nothing nearer.
    Resembles(usize),
    /// Each typed word is the start of a word of the name.
    Mentions,
}
use Nearness::*;

fn nearness(typed: &str, name: &str) -> Option<Nearness> {
    let words = |text| str::split(text, |c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let (slip, most) = ((typed.len() / 8).clamp(1, 3), (typed.len() / 3).min(4));
    let comparable = typed.len().abs_diff(name.len()) <= most;
    let edits = if comparable { strsim::osa_distance(typed, name) } else { usize::MAX };
    if edits <= slip {
        Some(Slip(edits))
    } else if name.starts_with(typed) && typed.contains('_') && 2 * typed.len() >= name.len() {
        Some(Begun)
    } else if edits <= most {
        Some(Resembles(edits))
    } else {
        let is_mentioned = |word| words(name).any(|own| own.starts_with(word));
        (words(typed).any(|word| word.len() > 2) && words(typed).all(is_mentioned)).then_some(Mentions)
    }
}

/// The nearest names of the catalog and of `others`, nearest first. There are none if nothing is near.
pub(crate) fn nearest<'a>(name: &str, others: impl Iterator<Item = &'a str>) -> Vec<String> {
    let typed = name.to_ascii_lowercase();
    // Of a number's many values, only 0 and those that were typed are worth offering.
    let numbers: Vec<u16> =
        typed.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok()).collect();
    let likely = |key: &Key| {
        let mut indices = key.row().axes.iter().zip(key.indices());
        indices.all(|(axis, index)| !axis.is_number() || index == 0 || numbers.contains(&index))
    };
    let highest = numbers.iter().copied().max().unwrap_or(0);
    let next = |key: &Key| match key.indices()[key.row().axes.len().saturating_sub(1)] {
        last_index if last_index < highest => key.next(),
        _ => key.next_after_missing(),
    };
    let names = std::iter::successors(Some(Key::FIRST), next)
        .filter(likely)
        .map(|key| key.to_string())
        .chain(others.map(String::from));
    let spelt_alike = names.filter_map(|name| Some((nearness(&typed, &name.to_ascii_lowercase())?, name)));
    let mut ranked: Vec<_> =
        synonyms::events(name).map(|name| (Synonym, name.into())).chain(spelt_alike).collect();
    ranked.order_by(|(nearness, _)| *nearness);
    let is_sure = ranked.first().is_some_and(|(nearness, _)| *nearness <= Synonym);
    let mut nearest = Vec::new();
    for (nearness, name) in ranked {
        if nearest.len() < SUGGESTIONS && (nearness <= Synonym || !is_sure) && !nearest.contains(&name) {
            nearest.push(name);
        }
    }
    nearest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_first(cases: &[(&str, &str)]) {
        let pairs =
            cases.iter().flat_map(|(words, meant)| words.split(' ').map(move |typed| (typed, *meant)));
        let wrong: Vec<_> = pairs
            .map(|(typed, meant)| (typed, meant, nearest(typed, [].into_iter())))
            .filter(|(_, meant, found)| found.first().is_none_or(|first| first != meant))
            .collect();
        assert!(wrong.is_empty(), "(typed, meant, found): {wrong:?}");
    }

    #[test]
    fn a_misspelt_or_unfinished_name_leads_to_the_name() {
        assert_first(&[
            ("pwoer powr", "power"),
            ("Temperatur", "temperature"),
            ("temp_curent_sensor=2", "temp_current_sensor=2"),
            ("mem_usage_ram", "mem_usage_VRAM"),
            ("energy_cons", "energy_consumed"),
            ("numa", "topo_numa_node"),
            ("hive", "xgmi_hive_id"),
        ]);
    }

    #[test]
    fn the_words_of_other_tools_and_of_speech_lead_to_the_event() {
        assert_first(&[
            ("utilization utilisation util usage load busy gpu_busy_percent utilization.gpu", "activity"),
            ("DCGM_FI_DEV_GPU_UTIL nvmlDeviceGetUtilizationRates showuse gpuutil GPU%", "activity"),
            (
                "sclk gfxclk gfx_clk freq frequency clock clocks.sm MHz DCGM_FI_DEV_SM_CLOCK",
                "clk_sys_current",
            ),
            ("mclk clocks.mem memory_clock memclk", "clk_mem_current"),
            ("vram mem memory gpu_mem memory.free memused vram_usage DCGM_FI_DEV_FB_USED", "memory_used"),
            ("vram_size_total total_memory", "memory_total"),
            ("utilization.memory mem_busy_percent", "umc_activity"),
            ("watts power.draw power_usage socket_power nvmlDeviceGetPowerUsage showpower", "power"),
            ("tdp max_power enforced.power.limit", "power_cap"),
            ("joules total_energy_consumption", "energy"),
            ("temp temps junction hotspot gpu_temp temperature.gpu", "temperature"),
            ("temperature.memory mem_temp hbm_temperature", "temp_current_sensor=2"),
            ("edge temp_edge", "temp_current_sensor=0"),
            ("fan fans rpm fan.speed", "fan_rpms_sensor=0"),
            ("ecc errors", "ecc_total_correctable"),
            ("throttling clocks_throttle_reasons.active", "gpu_throttle_status"),
            ("processes pids", "process_count"),
            ("pstate", "perf_level"),
        ]);
    }

    #[test]
    fn nothing_is_offered_when_nothing_is_near() {
        for typed in ["banana", "x", "foo", "xyzzy", "hello_world", "no_such_event", "42", "温度", "_"] {
            assert_eq!(nearest(typed, [].into_iter()), [""; 0], "{typed}");
        }
    }

    #[test]
    fn every_synonym_stands_for_names_of_the_catalog() {
        for name in synonyms::ROWS.iter().flat_map(|(_, names)| names.split(' ')) {
            assert_eq!(Key::parse(name).map(|key| key.to_string()).ok().as_deref(), Some(name));
        }
    }
}
