//! The names that a mistyped one may have meant.

use smitap_core::Key;

use crate::order::Order;

const SUGGESTIONS: usize = 3;

/// The nearest names of the catalog and of `others`, nearest first.
pub(crate) fn nearest<'a>(name: &str, others: impl Iterator<Item = &'a str>) -> Vec<String> {
    let typed = name.to_ascii_lowercase();
    // Of a number's many values, only 0 and those that were typed are worth offering.
    let numbers: Vec<u16> =
        typed.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok()).collect();
    let likely = |key: &Key| {
        let mut indices = key.row().axes.iter().zip(key.indices());
        indices.all(|(axis, index)| !axis.is_number() || index == 0 || numbers.contains(&index))
    };
    let names = Key::all().filter(likely).map(|key| key.to_string()).chain(others.map(String::from));
    let mut ranked: Vec<_> = names
        .map(|candidate| {
            let lower = candidate.to_ascii_lowercase();
            let edits = strsim::osa_distance(&typed, &lower);
            // What was typed may be only the start of a name.
            (if lower.starts_with(&typed) { edits.min(2) } else { edits }, candidate)
        })
        .collect();
    ranked.order_by(|(edits, _)| *edits);
    ranked.into_iter().take(SUGGESTIONS).map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_nearest_name_comes_first() {
        for (typed, meant) in [
            ("pwoer", "power"),
            ("Temperatur", "temperature"),
            ("temp_curent_sensor=2", "temp_current_sensor=2"),
            ("mem_usage_ram", "mem_usage_VRAM"),
            ("energy_cons", "energy_consumed"),
        ] {
            assert_eq!(super::nearest(typed, [].into_iter())[0], meant);
        }
    }
}
