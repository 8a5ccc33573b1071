//! Numbers that stay exact integers for as long as they can, and the arithmetic on them.

use core::cmp::Ordering;

use crate::{NO_VALUE, Reading, Status};

/// What a formula computes with.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Value {
    /// An exact integer. Counters can exceed 2^53, where a float would lose the low digits that a difference needs.
    Integer(i64),
    /// A float, which is always finite.
    Real(f64),
    /// No number. The status, which is one without a value, says why.
    Missing(Status),
}

use Value::{Integer, Missing, Real};

/// Every float of at least this size is a whole number.
const WHOLE: f64 = (1u64 << 52) as f64;

/// Rounds halves to even, as Python and NumPy do. `core` has no `round_ties_even`.
#[inline]
fn nearest(x: f64) -> f64 {
    if x.abs() < WHOLE { (x.abs() + WHOLE - WHOLE).copysign(x) } else { x }
}

/// `x` times ten to the `exponent`, correctly rounded while the power is exact (up to 10^22).
pub(super) fn scaled(x: f64, exponent: i64) -> f64 {
    let power = (0..exponent.unsigned_abs().min(400)).fold(1.0, |power, _| power * 10.0);
    if exponent < 0 { x / power } else { x * power }
}

impl Value {
    /// What a register holds before its first evaluation.
    pub const PENDING: Self = Missing(Status::Pending);

    /// `None`, a division by zero, or a result out of range.
    pub const UNDEFINED: Self = Missing(Status::Undefined);

    /// A float, or [`Value::UNDEFINED`] if it is not finite.
    #[inline]
    pub fn real(x: f64) -> Self {
        if x.is_finite() { Real(x) } else { Self::UNDEFINED }
    }

    /// The number as a float, if there is one.
    #[inline]
    pub fn as_real(self) -> Option<f64> {
        match self {
            Integer(n) => Some(n as f64),
            Real(x) => Some(x),
            Missing(_) => None,
        }
    }

    /// The nearest integer, if there is a number and it fits.
    #[inline]
    pub fn as_integer(self) -> Option<i64> {
        match self {
            Integer(n) => Some(n),
            Real(x) if x.abs() < i64::MAX as f64 => Some(nearest(x) as i64),
            _ => None,
        }
    }

    /// The nearest integer as a reading, with `status` if there is one.
    #[inline]
    pub fn reading(self, status: Status) -> Reading {
        match (self, self.as_integer()) {
            (Missing(gap), _) => Reading::from_parts(NO_VALUE, gap),
            (_, None | Some(NO_VALUE)) => Reading::from_parts(NO_VALUE, Status::Undefined),
            (_, Some(n)) => Reading::from_parts(n, status),
        }
    }

    /// What the next evaluation sees as the previous value: a change is not measured across a gap.
    #[inline]
    pub fn remembered(self) -> Self {
        if matches!(self, Integer(_) | Real(_)) { self } else { Self::PENDING }
    }

    #[inline]
    fn truth(holds: bool) -> Self {
        Integer(holds.into())
    }
}

impl From<Reading> for Value {
    #[inline]
    fn from(reading: Reading) -> Self {
        reading.value().map_or(Missing(reading.status()), Integer)
    }
}

/// A function of up to three values. Comparisons and logic give 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[allow(missing_docs, reason = "the names say it")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    /// True division, as in Python.
    Divide,
    /// The remainder has the divisor's sign, as in Python.
    Modulo,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
    Min,
    Max,
    /// The first operand to as many decimals as the second says.
    Round,
    /// The first operand without its fraction.
    Truncate,
    Negate,
    Not,
    /// Whether the first operand has no value: `x == None`.
    IsNone,
    /// Looks at the second operand only if the first does not decide; so does `Or`.
    And,
    Or,
    /// The second operand if the first is not zero, else the third.
    If,
}

impl Operator {
    /// The result of integer arithmetic, if that is what this is and the result fits.
    #[inline(always)]
    pub(super) fn exact(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Add => a.checked_add(b),
            _ => None,
        }
    }

    /// The result, which is missing if an operand that it depends on is. Only `If` asks for the third.
    #[inline]
    pub fn apply(self, a: Value, b: Value, third: impl FnOnce() -> Value) -> Value {
        if let (Integer(a), Integer(b)) = (a, b)
            && let Some(n) = self.exact(a, b)
        {
            return Integer(n);
        }
        let Some(x) = a.as_real() else { return if self == Self::IsNone { Value::truth(true) } else { a } };
        match (self, b.as_real()) {
            (Self::Add, Some(y)) => Value::real(x + y),
            (Self::Subtract, Some(y)) => Value::real(x - y),
            (Self::Multiply, Some(y)) => Value::real(x * y),
            (Self::Divide, Some(y)) => Value::real(x / y),
            (Self::If, _) if x == 0.0 => third(),
            _ => self.apply_rare(a, x, b),
        }
    }

    fn apply_rare(self, a: Value, x: f64, b: Value) -> Value {
        match (self, a) {
            (Self::If, _) => return b,
            (Self::IsNone, _) => return Value::truth(false),
            (Self::Not, _) => return Value::truth(x == 0.0),
            (Self::And, _) if x == 0.0 => return Value::truth(false),
            (Self::Or, _) if x != 0.0 => return Value::truth(true),
            (Self::Negate, Integer(n)) => return n.checked_neg().map_or(Real(-x), Integer),
            (Self::Negate, _) => return Real(-x),
            (Self::Truncate, Real(_)) if x.abs() < i64::MAX as f64 => return Integer(x as i64),
            (Self::Truncate, _) => return a,
            _ => {}
        }
        let Some(y) = b.as_real() else { return b };
        let order = match (a, b) {
            (Integer(a), Integer(b)) => a.cmp(&b),
            _ => x.partial_cmp(&y).unwrap_or(Ordering::Equal),
        };
        match self {
            Self::Less => Value::truth(order.is_lt()),
            Self::LessOrEqual => Value::truth(order.is_le()),
            Self::Equal => Value::truth(order.is_eq()),
            Self::NotEqual => Value::truth(order.is_ne()),
            Self::GreaterOrEqual => Value::truth(order.is_ge()),
            Self::Greater => Value::truth(order.is_gt()),
            Self::Min if order.is_le() => a,
            Self::Max if order.is_ge() => a,
            Self::Min | Self::Max => b,
            Self::And | Self::Or => Value::truth(y != 0.0),
            Self::Modulo => modulo(a, b, x, y),
            Self::Round if y >= 0.0 && (matches!(a, Integer(_)) || scaled(x, y as i64).abs() >= WHOLE) => a,
            Self::Round => Value::real(scaled(nearest(scaled(x, y as i64)), (-y) as i64)),
            _ => Value::UNDEFINED,
        }
    }
}

fn modulo(a: Value, b: Value, x: f64, y: f64) -> Value {
    if let (Integer(a), Integer(b)) = (a, b)
        && let Some(rest) = a.checked_rem(b)
    {
        return Integer(if rest != 0 && (rest < 0) != (b < 0) { rest.wrapping_add(b) } else { rest });
    }
    let rest = x % y;
    Value::real(if rest != 0.0 && (rest < 0.0) != (y < 0.0) { rest + y } else { rest })
}
