//! A part of the report.

use serde::Serialize;

/// A record for programs, which alone is serialised, and the same in lines for people.
#[derive(Serialize)]
#[serde(transparent)]
pub(super) struct Section<T> {
    pub record: T,
    #[serde(skip)]
    pub lines: Vec<String>,
}
