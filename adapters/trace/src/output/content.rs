//! What an output holds, which names suit it, and how a recording is recognised.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use prost::Message;

use crate::format::proto::{FirstPacket, PACKET_TAG};
use smitap_node::os::output_name::{is_stream, with_suffix};

/// What is to be written to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// A new recording.
    Trace,
    /// A copy of several recordings.
    Merge,
    /// A drawing in SVG.
    Plot,
    /// The driver's files as text.
    Dump,
    /// A summary as a table.
    Table,
    /// A summary as JSON.
    Json,
    /// A summary as CSV.
    Csv,
    /// A trace's samples or calls as CSV.
    CsvRows,
    /// The same as JSON Lines.
    JsonLines,
    /// The same as Parquet.
    Parquet,
    /// A call tree as folded stacks.
    Stacks,
}

const TRACE_EXTENSIONS: &str = "pftrace perfetto-trace";
/// The extensions that promise a format. A name with any other may hold anything.
const KNOWN_EXTENSIONS: &str = "pftrace perfetto-trace svg json csv txt png jpg jpeg gif bmp tif tiff webp pdf ps \
    eps svgz htm html xml yaml yml toml jsonl ndjson tsv xls xlsx parquet h5 db sqlite otf2 gz bz2 xz zst zip tar";

fn has_extension(path: &Path, list: &str) -> bool {
    path.extension().is_some_and(|own| list.split(' ').any(|known| own.eq_ignore_ascii_case(known)))
}

impl Content {
    /// What messages call it, and its extensions with the usual one first.
    fn row(self) -> (&'static str, &'static str) {
        match self {
            Self::Trace => ("a Perfetto trace", TRACE_EXTENSIONS),
            Self::Merge => ("a merged Perfetto trace", TRACE_EXTENSIONS),
            Self::Plot => ("an SVG plot", "svg"),
            Self::Dump => ("a dump", "dump txt"),
            Self::Table => ("a table", "txt"),
            Self::Json => ("a JSON summary", "json txt"),
            Self::Csv => ("a CSV summary", "csv txt"),
            Self::CsvRows => ("CSV rows", "csv txt"),
            Self::Stacks => ("folded stacks", "folded txt"),
            Self::JsonLines => ("JSON Lines", "jsonl ndjson txt"),
            Self::Parquet => ("Parquet", "parquet"),
        }
    }

    pub(super) fn noun(self) -> &'static str {
        self.row().0
    }

    pub(super) fn is_trace(self) -> bool {
        matches!(self, Self::Trace | Self::Merge)
    }

    pub(super) fn is_summary(self) -> bool {
        matches!(self, Self::Table | Self::Json | Self::Csv)
    }

    /// Whether the path's extension fits this content, or stands for no known format.
    pub fn suits(self, path: &Path) -> bool {
        has_extension(path, self.row().1) || !has_extension(path, KNOWN_EXTENSIONS)
    }

    /// The advice that ends an error message: which name to type in place of `path`.
    pub(super) fn advice(self, path: &Path) -> String {
        let usual = self.row().1.split(' ').next().unwrap_or_default();
        let is_plain = !is_stream(path) && !path.is_dir();
        let mut name = if is_plain { path } else { Path::new("run") }.with_extension(usual);
        if name == path || name.exists() {
            name = with_suffix(&name, "new");
        }
        format!("write to {} instead", name.display())
    }

    /// The command that does write the format for which the path's extension stands.
    pub(super) fn way_to(self, path: &Path) -> &'static str {
        let is = |list| has_extension(path, list);
        match self {
            Self::Dump => "",
            Self::JsonLines | Self::Parquet if is("csv") => "; --format csv gives CSV",
            _ if is("jsonl ndjson") => "; smitap export --format jsonl gives JSON Lines",
            _ if is("parquet") => "; smitap export --format parquet gives Parquet",
            _ if is(TRACE_EXTENSIONS) => "; smitap record writes traces",
            _ if is("json") => "; smitap stat and smitap report give a summary as JSON",
            _ if is("csv") => "; smitap stat and smitap report give a summary as CSV",
            _ if is("svg") => "; smitap report can draw a trace",
            Self::Plot => ", and convert that with a tool such as rsvg-convert",
            _ => "",
        }
    }
}

/// [`Content::Trace`] or [`Content::Merge`] if the file is a recording.
///
/// Only the first packet is looked at, so a trace counts even if it is unfinished, damaged further on, of a newer
/// format or another tool's.
pub(super) fn recording_in(file: &File) -> io::Result<Option<Content>> {
    let mut start = vec![0; 4096];
    let length = file.read_at(&mut start, 0)?;
    let [PACKET_TAG, rest @ ..] = &start[..length] else { return Ok(None) };
    let first = FirstPacket::decode_length_delimited(rest)
        .ok()
        .filter(|packet| packet.trusted_packet_sequence_id != 0);
    Ok(first.map(|packet| match packet.clock_snapshot.as_ref().map(|snapshot| &snapshot.clocks[..]) {
        // A merge has moved its traces onto the time of day, so its two clocks show the same time.
        Some([boot, day]) if boot.timestamp == day.timestamp => Content::Merge,
        _ => Content::Trace,
    }))
}
