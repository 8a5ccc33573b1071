//! The statistics of one expression over the dispatches, gathered as they stream by.

use smitap_core::formula::{Aggregate, Operator, Value};

/// Rows with no value are left out, as pandas leaves them out.
#[derive(Default)]
pub struct Tally {
    count: u64,
    /// Integers are summed apart, so that their sum is exact.
    integers: i128,
    reals: Option<f64>,
    extremes: Option<(Value, Value)>,
    /// Welford's running mean and sum of squared deviations, of the distances from the first value.
    first: Option<Value>,
    mean: f64,
    squares: f64,
    /// Only quantiles need every row.
    rows: Option<Vec<f64>>,
}

fn apply(operator: Operator, a: Value, b: Value) -> Value {
    operator.apply(a, b, || b)
}

impl Tally {
    /// Prepares for an aggregate that will be asked for.
    pub fn expect(&mut self, aggregate: Aggregate) {
        if matches!(aggregate, Aggregate::Median | Aggregate::Quantile(_)) {
            self.rows = Some(Vec::new());
        }
    }

    pub fn add(&mut self, value: Value) {
        let Some(real) = value.as_real() else { return };
        self.count += 1;
        match value {
            Value::Integer(count) => self.integers += i128::from(count),
            _ => *self.reals.get_or_insert(0.0) += real,
        }
        let (min, max) = self.extremes.unwrap_or((value, value));
        self.extremes = Some((apply(Operator::Min, min, value), apply(Operator::Max, max, value)));
        let distance =
            apply(Operator::Subtract, value, *self.first.get_or_insert(value)).as_real().unwrap_or(f64::NAN);
        let step = distance - self.mean;
        self.mean += step / self.count as f64;
        self.squares += step * (distance - self.mean);
        if let Some(rows) = &mut self.rows {
            rows.push(real);
        }
    }

    /// `registers` holds the fraction of a quantile.
    pub fn result(&mut self, aggregate: Aggregate, registers: &[Value]) -> Value {
        let Some((min, max)) = self.extremes else { return Value::UNDEFINED };
        let sum = self.integers as f64 + self.reals.unwrap_or(0.0);
        match aggregate {
            Aggregate::Sum => match (i64::try_from(self.integers), self.reals) {
                (Ok(exact), None) => Value::Integer(exact),
                _ => Value::real(sum),
            },
            Aggregate::Mean => Value::real(sum / self.count as f64),
            Aggregate::Min => min,
            Aggregate::Max => max,
            Aggregate::StandardDeviation => Value::real((self.squares / (self.count - 1) as f64).sqrt()),
            Aggregate::Median => self.quantile(Value::Real(0.5)),
            Aggregate::Quantile(fraction) => self.quantile(registers[fraction as usize]),
        }
    }

    /// Interpolates linearly between the two nearest rows, as pandas does.
    fn quantile(&mut self, fraction: Value) -> Value {
        let (Some(rows), Some(fraction @ 0.0..=1.0)) = (&mut self.rows, fraction.as_real()) else {
            return Value::UNDEFINED;
        };
        let rank = fraction * (rows.len() - 1) as f64;
        let (_, &mut below, larger) = rows.select_nth_unstable_by(rank as usize, f64::total_cmp);
        let above = larger.iter().copied().reduce(f64::min).unwrap_or(below);
        Value::real(below + (above - below) * rank.fract())
    }
}
