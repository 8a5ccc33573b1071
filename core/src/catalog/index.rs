//! Finds a metric's rows in a table of bindings. A listing asks for them tens of thousands of times.

use super::Metric;

/// For each metric, the part of a table from its first row to its last. [`row_index!`](crate::row_index) makes one.
#[derive(Debug)]
pub struct RowIndex([(u8, u8); Metric::ALL.len()]);

impl RowIndex {
    /// The index of a table with no rows.
    pub const EMPTY: Self = Self([(0, 0); Metric::ALL.len()]);

    /// Notes the table's next row. It is meant for compile time, where a table that is too long is an error.
    pub const fn add(&mut self, metric: Metric, row: usize) {
        assert!(row < u8::MAX as usize);
        let span = &mut self.0[metric as usize];
        *span = (if span.1 == 0 { row as u8 } else { span.0 }, row as u8 + 1);
    }

    /// The part of the table that holds all of a metric's rows. Rows of other metrics may lie between them.
    #[inline]
    pub fn around<'a, T>(&self, table: &'a [T], metric: Metric) -> &'a [T] {
        let span = self.0.get(metric as usize).and_then(|&(from, to)| table.get(from.into()..to.into()));
        span.unwrap_or_default()
    }
}

/// The [`RowIndex`] of a static table of tuples that each begin with a [`Metric`].
#[macro_export]
macro_rules! row_index {
    ($table:expr) => {{
        let (mut index, mut row) = ($crate::RowIndex::EMPTY, 0);
        while row < $table.len() {
            index.add($table[row].0, row);
            row += 1;
        }
        index
    }};
}

#[cfg(test)]
mod tests {
    use super::Metric::{Energy, Power, Temp};

    #[test]
    fn a_metrics_part_reaches_from_its_first_row_to_its_last() {
        let table = [(Power, 'a'), (Temp, 'b'), (Power, 'c')];
        let index = row_index!(table);
        let parts = [Power, Temp, Energy].map(|metric| index.around(&table, metric));
        assert_eq!(parts, [&table[..], &table[1..2], &[]]);
    }
}
