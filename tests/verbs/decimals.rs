use leister::aggregate::Decimal;
use leister::prelude::*;
use proptest::prelude::*;

use crate::combiner_laws::{obeys_the_laws, parts};
use crate::support::*;

fn decimal(text: &str) -> Decimal {
    Decimal::from_str_exact(text).unwrap()
}

fn sum(a: &str, b: &str) -> Option<String> {
    let mut total = Sum.init(&decimal(a));
    let part = Sum.init(&decimal(b));
    Combiner::<Decimal>::check(&Sum, &total, &part).ok()?;
    Combiner::<Decimal>::combine(&Sum, &mut total, part);
    Some(total.to_string())
}

#[test]
fn a_sum_is_exact_or_an_error() {
    assert_eq!(sum("0.10", "-0.3").unwrap(), "-0.20");
    assert_eq!(sum("1.0000000000000000000000000000", "100").unwrap(), "101");
    assert_eq!(sum("79228162514264337593543950335", "1"), None);
    assert_eq!(sum("100", "0.0000000000000000000000000001"), None);
    assert_eq!(sum("70000000000000000000000000000", "0.0000000000000000000000000001"), None);
}

#[test]
fn every_digit_survives_workers_and_states() {
    let amounts: &[&[Text]] =
        &[&["1234567890123456789.012345678".into(), "0.000000001".into()], &[], &["-0.5".into()]];
    let first = "1234567890123456789.012345679".to_owned();
    let last = "1234567890123456788.512345679".to_owned();
    check_batches(
        amounts,
        |all| {
            let sums = all.map(|text| decimal(&text)).group_by(|_| 0).persistent_aggregate(
                "sums",
                Opaque::memory(),
                Sum,
            );
            sums.new_values_stream().map(|(_, sum)| sum.to_string())
        },
        &[&[first], &[], &[last]],
    );
}

#[test]
fn a_mean_is_stored_with_its_exact_sum() {
    let mean = combined(&Mean, [decimal("0.25"), decimal("0.50")]);
    assert_eq!(serde_json::to_string(&mean).unwrap(), r#"{"sum":"0.75","count":2}"#);
    assert_eq!(mean.mean(), Some(0.375));
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn sums_obey_the_laws(parts in parts((any::<i64>(), 0..8_u32), 8)) {
        let units: i128 = parts.concat().iter().map(|&(digits, scale)| i128::from(digits) * 10_i128.pow(7 - scale)).sum();
        let parts = parts.map(|part| part.into_iter().map(|(digits, scale)| Decimal::new(digits, scale)).collect());
        assert_eq!(obeys_the_laws::<Decimal, _>(Sum, &parts).get(), Decimal::from_i128_with_scale(units, 7));
    }
}
