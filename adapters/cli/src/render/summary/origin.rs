//! When, with what and by which command a run was made, so that its figures can be cited.

use std::time::{Duration, UNIX_EPOCH};

use smitap::job::{RunSummary, Summary};

use crate::render::text::plain;

/// The table cuts a longer command. JSON has all of it.
const MAX_COMMAND_CHARS: usize = 400;

/// The run's start in ISO 8601, in UTC.
pub fn started(run: &RunSummary) -> Option<String> {
    let time = Some(run.start_ns).filter(|ns| *ns > 0).map(|ns| UNIX_EPOCH + Duration::from_nanos(ns))?;
    Some(humantime::format_rfc3339_seconds(time).to_string())
}

/// A line about a summary's only run.
pub fn sentence(summary: &Summary) -> Option<String> {
    let [run] = &summary.runs[..] else { return None };
    let versions = [("smitap", &run.version), ("amdgpu", &run.driver)];
    let versions =
        versions.iter().filter_map(|(name, version)| Some(format!(", {name} {}", version.as_ref()?)));
    let mut line = format!("Started {}{}", started(run)?, versions.collect::<String>());
    let words: Vec<_> = run.argv.iter().map(|word| quoted(word)).collect();
    if let Some(command) = Some(words.join(" ")).filter(|_| !words.is_empty()).or(run.command.clone()) {
        let end = command.char_indices().nth(MAX_COMMAND_CHARS).map(|(end, _)| end);
        line += &format!(": {}", end.map_or(command.clone(), |end| format!("{}...", &command[..end])));
    }
    Some(plain(&line).to_string())
}

/// A word as a shell would need it.
fn quoted(word: &str) -> String {
    let is_bare =
        !word.is_empty() && word.chars().all(|own| own.is_alphanumeric() || "_-+=.,:/@%".contains(own));
    if is_bare { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
