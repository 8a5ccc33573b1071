//! Expected values are Python's, where the formula is also a Python expression.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Value::{Integer, Missing, Real};
use super::*;
use crate::Status;

const BIG: i64 = 9_000_000_000_000_000_001;

fn compiled(text: &str) -> Result<Vec<Term>, Error> {
    compile(text, &mut vec![Term::Seconds; text.len()]).map(<[Term]>::to_vec)
}

/// The results of one evaluation per value of `x`, a quarter of a second apart.
fn series(text: &str, xs: &[Value]) -> Vec<Value> {
    let code = compiled(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    let mut registers = vec![Value::PENDING; code.len()];
    let input = |x, name: &str| match name {
        "x" => x,
        "big" => Integer(BIG),
        _ => Missing(Status::Lost),
    };
    xs.iter().map(|&x| evaluate(text, &code, &mut registers, Real(0.25), |name| input(x, name))).collect()
}

/// The same for `x` = 7, the way that joined formulas are run.
fn as_steps(text: &str) -> Value {
    let (mut registers, mut steps) = (Vec::new(), Vec::new());
    for (term, target) in compiled(text).unwrap().into_iter().zip(0..) {
        steps.extend(if let Term::Apply(operation) = term {
            Some(Instruction { operation, target })
        } else {
            None
        });
        registers.push(match term {
            Term::Constant(value) => value,
            Term::Name(span) => series(span.of(text), &[Integer(7)])[0],
            _ => Value::PENDING,
        });
    }
    run(&steps, &mut registers);
    registers.pop().unwrap()
}

fn check(cases: &[(&str, Value)]) {
    for &(text, expected) in cases {
        assert_eq!(series(text, &[Integer(7)]), [expected], "{text}");
        assert_eq!(as_steps(text), expected, "{text}, as steps");
    }
}

#[test]
fn arithmetic_follows_python() {
    check(&[
        ("1 + 2 * 3 - 4", Integer(3)),
        ("10 - 3 - 2", Integer(5)),
        ("x / 2 / 7", Real(0.5)),
        ("-x * -(1 + +2)", Integer(21)),
        ("-x % 3", Integer(2)),
        ("x % -3", Integer(-2)),
        ("MOD(-7.5, 2)", Real(0.5)),
        ("1_000 * .5e-2 + 1E2", Real(105.0)),
        ("0.1 + 0.2", Real(0.1 + 0.2)),
        ("min(x, 3, 5) + MAX(1.5, -x)", Real(4.5)),
        ("ROUND(2.5, 0) + ROUND(3.5, 0) + ROUND(-0.5, 0)", Real(6.0)),
        ("ROUND(x / 3, 2)", Real(2.33)),
        ("ROUND(1250, -2)", Real(1200.0)),
        ("TO_INT(-x / 2)", Integer(-3)),
        ("x + 1 > 7 and not x == 8 or 0", Integer(1)),
        ("(x < 7) + (x <= 7) * 2 + (x >= 8) * 4 + (x != 7) * 8", Integer(2)),
        ("1 if x < 5 else 2 if x < 9 else 3", Integer(2)),
        ("1 + 1 if 0 else 5 + 5", Integer(10)),
    ]);
}

#[test]
fn large_integers_stay_exact_and_never_wrap() {
    check(&[
        ("big - 9000000000000000000", Integer(1)),
        ("big > 9000000000000000000", Integer(1)),
        ("big % 10", Integer(1)),
        ("max(big, big - 1)", Integer(BIG)),
        ("ROUND(big, 0)", Integer(BIG)),
        ("big * 2", Real(1.8e19)),
        ("big + big", Real(1.8e19)),
        ("100000000000000000000", Real(1e20)),
    ]);
    assert_eq!([1.8e19, 2.5, -2.6].map(|x| Real(x).as_integer()), [None, Some(2), Some(-3)]);
}

#[test]
fn what_is_missing_stays_missing() {
    check(&[
        ("x / 0", Value::UNDEFINED),
        ("0 / 0.0", Value::UNDEFINED),
        ("x % 0", Value::UNDEFINED),
        ("1e300 * 1e300", Value::UNDEFINED),
        ("None + 1", Value::UNDEFINED),
        ("x if x < 0 else None", Value::UNDEFINED),
        ("gone * 0", Missing(Status::Lost)),
        ("max(x, gone)", Missing(Status::Lost)),
        ("1 if gone > 0 else 2", Missing(Status::Lost)),
        ("x and gone", Missing(Status::Lost)),
        ("x if x > 0 else gone", Integer(7)),
        ("x / 0 if x == 0 else 1", Integer(1)),
        ("x if x != None else 0", Integer(7)),
        ("(gone == None) + (x / 0 == None) + (x == None)", Integer(2)),
        ("0 and gone", Integer(0)),
    ]);
}

#[test]
fn delta_and_rate_see_one_count_in_a_large_counter_and_do_not_span_a_gap() {
    let lost = Missing(Status::Lost);
    let xs = [Integer(BIG), Integer(BIG + 1), lost, Integer(BIG + 50), Integer(BIG + 53)];
    assert_eq!(series("delta(x)", &xs), [Value::PENDING, Integer(1), lost, Value::PENDING, Integer(3)]);
    assert_eq!(series("rate(x + 5)", &xs), [Value::PENDING, Real(4.0), lost, Value::PENDING, Real(12.0)]);
    let squares = [1, 4, 9, 16].map(Integer);
    assert_eq!(series("delta(delta(x))", &squares), [Value::PENDING, Value::PENDING, Integer(2), Integer(2)]);
}

#[test]
fn names_of_events_channels_and_variables_are_one_token() {
    let text = "temp_current_sensor=1:pci=0000:05:00.0==TCC_HIT[3]/$denom-amd_smi:::power \
                + reduce(select(A, [DIMENSION_XCC=[0,1]]), sum) * accumulate(B, HIGH_RES)";
    let code = compiled(text).unwrap();
    let names =
        code.iter().filter_map(|term| if let Term::Name(span) = term { Some(span.of(text)) } else { None });
    let expected =
        ["temp_current_sensor=1:pci=0000:05:00.0", "TCC_HIT[3]", "$denom", "amd_smi:::power", "A", "B"];
    assert_eq!(names.collect::<Vec<_>>(), expected);
}

#[test]
fn an_error_points_at_its_cause() {
    for (text, offset, message) in [
        ("", 0, "expected a number, a name or '('"),
        ("a + * b", 4, "expected a number, a name or '('"),
        ("(a + b", 6, "expected ')'"),
        ("a b", 2, "expected an operator or the end of the formula"),
        ("a if b", 6, "expected 'else'"),
        ("a = 1", 2, "unexpected '='; compare with '=='"),
        ("a × b", 2, "unexpected '×'"),
        ("1 + 2x", 4, "malformed number"),
        ("1.2.3", 0, "malformed number"),
        ("1e999", 0, "malformed number"),
        ("1 + sqrt(2)", 4, "unknown function"),
        ("ROUND(a)", 7, "expected ',' and a second argument"),
        ("reduce(a, mean)", 10, "expected sum, avr, min or max"),
        ("1 < a < 3", 6, "comparisons do not chain; join them with 'and'"),
        ("'open", 0, "expected a closing quote"),
    ] {
        let error = compiled(text).unwrap_err();
        assert_eq!((error.offset, error.to_string().as_str()), (offset, message), "{text}");
    }
}

#[test]
fn limits_are_exact() {
    let problem = |text: String| compiled(&text).err().map(|error| error.problem);
    for (open, close) in [("(", ")"), ("-", ""), ("not ", ""), ("AVG(", ")"), ("1 if 0 else ", "")] {
        let nest = |levels| open.repeat(levels) + "1" + &close.repeat(levels);
        assert_eq!((problem(nest(64)), problem(nest(65))), (None, Some(Problem::TooDeep)), "{open}");
    }
    assert_eq!(problem("1+".repeat(2047) + "11"), None);
    assert_eq!(problem("1+".repeat(2048) + "1"), Some(Problem::TooLong));
    assert_eq!(compile("1 + 2", &mut [Term::Seconds; 2]).unwrap_err().problem, Problem::Full);
}

#[test]
fn a_position_is_found_in_a_folded_string() {
    let file = "é: 1\r\navg: \"a +\r\n    * b\"\r\n";
    let start = file.find('"').unwrap();
    assert_eq!(Position::in_formula(file, start, "a + * b", 4), Position { line: 3, column: 5 });
    assert_eq!(Position::in_formula(file, start, "a + * b", 7), Position { line: 3, column: 8 });
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn numbers_read_as_rust_reads_them(text in "[0-9]{1,7}\\.[0-9]{1,7}(e-?[0-9])?") {
        prop_assert_eq!(series(&text, &[Value::UNDEFINED]), [Real(text.parse().unwrap())]);
    }

    #[test]
    fn any_text_is_refused_or_fits_as_many_nodes_as_it_has_bytes(
        text in "(x|big|1|0|2.5| if | else |rate\\(|min\\(|[-+*/%<(),é\\[\\]'=]){0,8}"
    ) {
        match compiled(&text) {
            Ok(_) => prop_assert!(series(&text, &[Integer(i64::MIN)])[0].as_real().is_none_or(f64::is_finite)),
            Err(error) => prop_assert!(error.problem != Problem::Full && text.is_char_boundary(error.offset)),
        }
    }
}
