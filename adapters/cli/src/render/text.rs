//! Tables and JSON on standard output.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use serde::Serialize;
use smitap::{Event, Reading, Smitap};

/// A longer name, such as that of a C++ kernel, gets a line of its own, so that it does not widen every row.
pub const MAX_NAME_WIDTH: usize = 60;

/// Text from a device or a user, with nothing in it that a terminal would act on.
pub fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    text.chars().for_each(|c| if c.is_control() { plain.extend(c.escape_default()) } else { plain.push(c) });
    plain
}

/// Text for a CSV field. A spreadsheet would run some beginnings as a formula, so these get a leading `'`.
pub fn spreadsheet_text(text: &str) -> Cow<'_, str> {
    let text: Cow<_> = if text.contains(char::is_control) { plain(text).into() } else { text.into() };
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}").into() } else { text }
}

/// Prints rows under a header, in columns as wide as their longest cell.
pub fn table(
    out: &mut impl Write,
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let header = header.iter().map(|title| (*title).to_owned()).collect();
    let clean = |row: Vec<String>| {
        let clean = |cell: String| if cell.contains(char::is_control) { plain(&cell) } else { cell };
        row.into_iter().map(clean).collect::<Vec<_>>()
    };
    let rows: Vec<_> = std::iter::once(header).chain(rows).map(clean).collect();
    let is_long = |column, cell: &String| column == 0 && cell.chars().count() > MAX_NAME_WIDTH;
    let width = |column| {
        let cells = rows.iter().filter_map(|row| row.get(column)).filter(|cell| !is_long(column, cell));
        cells.map(|cell| cell.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let (blanks, mut line) = (" ".repeat(widths.iter().max().map_or(0, |widest| widest + 2)), String::new());
    rows.iter().try_for_each(|row| {
        line.clear();
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            match is_long(column, cell) {
                true => line.extend([cell, "\n", &blanks[..width + 2]]),
                false => line.extend([cell, &blanks[..width + 2 - cell.chars().count()]]),
            }
        }
        writeln!(out, "{}", line.trim_end())
    })
}

/// Says above a table that its values are not this machine's.
pub fn note_simulation(out: &mut impl Write, node: &Smitap) -> io::Result<()> {
    if node.is_simulated() {
        writeln!(out, "Simulated node: no value comes from a GPU of this machine.")
    } else {
        Ok(())
    }
}

/// Prints a command's one table.
pub fn print_table(
    node: &Smitap,
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    note_simulation(&mut out, node)?;
    table(&mut out, header, rows)?;
    out.flush()
}

/// Prints a command's one JSON value.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// One reading, as `read`, `write` and `watch` print it in JSON. Each adds members of its own.
#[derive(Serialize)]
pub struct ReadingRecord<'a> {
    pub event: &'a str,
    pub device: Option<usize>,
    pub value: Option<i64>,
    pub unit: &'a str,
    pub status: &'a str,
    pub source: &'a str,
    scope: &'a str,
    simulated: bool,
}

impl<'a> ReadingRecord<'a> {
    pub fn new(node: &Smitap, event: &'a Event, reading: Reading, source: &'a str) -> Self {
        Self {
            event: event.name(),
            device: event.device(),
            value: reading.value(),
            unit: event.unit(),
            status: reading.status().name(),
            source,
            scope: event.scope().name(),
            simulated: node.is_simulated(),
        }
    }
}

/// `0-3,6` for 0, 1, 2, 3 and 6.
pub fn ranges(numbers: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}

/// A cell for what may be unknown.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_table_aligns_columns_and_defuses_control_characters() {
        let mut out = Vec::new();
        super::table(&mut out, &["A", "B"], [vec!["68 °C".into(), "x\x1b[2J".into()]]).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "A      B\n68 °C  x\\u{1b}[2J\n");
        assert_eq!(super::ranges(&[0, 1, 2, 3, 6]), "0-3,6");
    }

    #[test]
    fn a_long_name_stands_above_its_figures_and_widens_no_other_row() {
        let (mut out, long) = (Vec::new(), "x".repeat(61));
        super::table(
            &mut out,
            &["NAME", "J"],
            [vec![long.clone(), "1".into()], vec!["a".into(), "2".into()]],
        )
        .unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), format!("NAME  J\n{long}\n      1\na     2\n"));
    }
}
