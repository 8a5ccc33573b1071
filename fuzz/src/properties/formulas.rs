//! Formulas: any text is refused at a place inside it, or compiles to code that gives finite values.

use smitap_core::formula::{Problem, Term, Value, compile, evaluate};

pub fn seeds() -> Vec<Vec<u8>> {
    super::texts(&[
        "rate(energy) / 1e6 if busy > 0 and x != None else -2.5e-3",
        "round(100 * (a + b) % 7, 2) <= max(a, delta(b), to_int(c)) or mod(a, 9223372036854775807)",
        "AVG(TCC_HIT[3] / $denom) + quantile(x, 0.25) - std(x) * median(x) - sum(x) + min(x)",
        "reduce(select(accumulate(SQ, HIGH_RES), [DIMENSION_XCC=[0]]), avr)",
        "concat('Bytes', $unit) == \"x\"",
    ])
}

pub fn check(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let mut storage = vec![Term::Seconds; text.len()];
    let code = match compile(text, &mut storage) {
        Ok(code) => code,
        Err(error) => {
            return assert!(
                error.problem != Problem::Full && text.is_char_boundary(error.offset),
                "{error:?}"
            );
        }
    };
    for (index, node) in code.iter().enumerate() {
        if let Term::Apply(operation) = node {
            assert!(operation.operands.iter().all(|operand| (*operand as usize) < index));
        }
    }
    let inputs = [0, -1, i64::MIN, i64::MAX].map(Value::Integer);
    let inputs = [&inputs[..], &[Value::Real(1e308), Value::Real(-0.5), Value::PENDING]].concat();
    let mut registers = vec![Value::PENDING; code.len()];
    for round in 0..inputs.len() {
        let input = |name: &str| inputs[(name.len() + round) % inputs.len()];
        let value = evaluate(text, code, &mut registers, Value::Real(round as f64), input);
        assert!(value.as_real().is_none_or(f64::is_finite));
    }
}
