//! Reads the JSON of PyTorch's profiler, one event at a time.

use std::fmt;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::profiles::{Kind, ProfiledCall, Profiles, labelled_number};
use super::rocprof::WAY_TO_A_TABLE;

/// The categories of what ran on a GPU. Older releases have the short ones, with a capital.
const KINDS: [(&str, Kind); 6] = [
    ("kernel", Kind::Kernel),
    ("gpu_user_annotation", Kind::Range),
    ("gpu_memcpy", Kind::Copy),
    ("gpu_memset", Kind::Copy),
    ("memcpy", Kind::Copy),
    ("memset", Kind::Copy),
];
/// Times beyond this many microseconds would not fit as nanoseconds.
const LATEST_US: f64 = 4e15;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an event")]
struct Event {
    ph: Text,
    cat: Text,
    name: Text,
    ts: Option<f64>,
    dur: Option<f64>,
    /// On a GPU these two are the device and the stream. A range has them nowhere else.
    pid: Value,
    tid: Value,
    args: Option<Arguments>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an event's arguments")]
struct Arguments {
    device: Value,
    stream: Value,
}

/// A string that need not be UTF-8, as the profiler copies names without checking them.
#[derive(Default)]
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self::default())
    }
}

impl Visitor<'_> for Text {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(String::from_utf8_lossy(bytes).into()))
    }
}

pub fn read(profiles: &mut Profiles, input: impl Read, next_record: &dyn Fn()) -> Result<()> {
    // Older releases give no base, and count from 1970.
    profiles.current().base_ns = Some(0);
    let (mut json, mut trace) =
        (serde_json::Deserializer::from_reader(input), FileVisitor { profiles, next_record });
    match json.deserialize_any(&mut trace) {
        Err(error) if error.is_eof() => bail!("it is cut short at line {}", error.line()),
        Err(error) if error.is_syntax() => bail!(
            "it is not valid JSON ({error}); the usual cause is a name with bare quotes or backslashes, which some \
            releases of PyTorch write for Python's frames: profile without with_stack=True, or escape them in that line"
        ),
        outcome => outcome?,
    }
    json.end().context("something follows its JSON")
}

/// Visits the whole file, and also its list of events.
struct FileVisitor<'a> {
    profiles: &'a mut Profiles,
    next_record: &'a dyn Fn(),
}

impl<'de> DeserializeSeed<'de> for &mut FileVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut FileVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of events")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            (self.next_record)();
            match key.as_str() {
                "traceEvents" => map.next_value_seed(&mut *self)?,
                "baseTimeNanoseconds" => self.profiles.current().base_ns = Some(map.next_value()?),
                "distributedInfo" => {
                    let info: Value = map.next_value()?;
                    self.profiles.current().rank = number(&info["rank"]).zip(number(&info["world_size"]));
                }
                "rocprofiler-sdk-tool" => {
                    return Err(de::Error::custom(format!("{WAY_TO_A_TABLE}: this is its JSON, as seen")));
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        while let Some(event) = events.next_element()? {
            (self.next_record)();
            add(self.profiles, event).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

fn add(profiles: &mut Profiles, event: Event) -> Result<()> {
    let kind = KINDS.iter().find(|(category, _)| event.cat.0.eq_ignore_ascii_case(category));
    let Some(&(_, kind)) = kind.filter(|_| event.ph.0 == "X") else { return Ok(()) };
    let arguments = event.args.unwrap_or_default();
    let begin_ns = nanoseconds(event.ts, "ts")?;
    profiles.add(ProfiledCall {
        kind,
        name: event.name.0,
        gpu: number(&arguments.device).or(number(&event.pid)).context("a GPU's event has no device")?,
        stream: number(&arguments.stream).or(number(&event.tid)).unwrap_or(0),
        begin_ns,
        end_ns: begin_ns + nanoseconds(event.dur, "dur")?,
    })
}

fn number(value: &Value) -> Option<u64> {
    let whole = value.as_f64().filter(|number| number.fract() == 0.0 && *number >= 0.0);
    whole.map(|number| number as u64).or_else(|| labelled_number(value.as_str()?))
}

/// The base keeps a time below 2^43 µs, where a float still tells nanoseconds apart. Its product with 1000 may not.
fn nanoseconds(microseconds: Option<f64>, key: &str) -> Result<u64> {
    let microseconds = microseconds.with_context(|| format!("a GPU's event has no {key}"))?;
    ensure!((0.0..LATEST_US).contains(&microseconds), "a GPU's event has a {key} of {microseconds:e} µs");
    Ok(microseconds as u64 * 1000 + (microseconds.fract() * 1e3).round() as u64)
}
