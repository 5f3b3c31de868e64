use std::fmt::Debug;

use leister::prelude::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::*;

/// Zero is an identity, combining is associative and agrees with taking tuples one by one, and values survive
/// both codecs. Returns the value of all tuples.
pub fn obeys_the_laws<T: Clone, C>(combiner: C, parts: &[Vec<T>; 3]) -> C::Value
where
    C: Combiner<T, Value: PartialEq + Debug>,
{
    let join = |total: &C::Value, part: &C::Value| {
        let mut total = total.clone();
        combiner.check(&total, part).unwrap();
        combiner.combine(&mut total, part.clone());
        total
    };
    let [a, b, c] = &parts.clone().map(|tuples| combined(&combiner, tuples));
    let all = combined(&combiner, parts.concat());
    assert_eq!(&join(&combiner.zero(), a), a);
    assert_eq!(&join(a, &combiner.zero()), a);
    assert_eq!(join(&join(a, b), c), all);
    assert_eq!(join(a, &join(b, c)), all);
    for codec in CODECS {
        assert_eq!(codec.decode::<C::Value>(&codec.to_vec(&all).unwrap()).unwrap(), all);
    }
    all
}

pub fn parts<S: Strategy + Clone>(tuple: S, most: usize) -> impl Strategy<Value = [Vec<S::Value>; 3]> {
    proptest::array::uniform3(vec(tuple, 0..most))
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn counts_sums_and_means(parts in parts(any::<i32>(), 8)) {
        let sum = parts.concat().into_iter().map(i64::from).sum::<i64>();
        let count = parts.concat().len() as u64;
        assert_eq!(obeys_the_laws(Count, &parts), count);
        assert_eq!(obeys_the_laws(Sum, &parts), sum);
        assert_eq!(obeys_the_laws(Mean, &parts).mean(), (count > 0).then(|| sum as f64 / count as f64));
    }

    #[test]
    fn wide_sums(signed in parts(i128::MIN / 32..i128::MAX / 32, 8), unsigned in parts(0..u128::MAX / 32, 8)) {
        assert_eq!(obeys_the_laws(Sum, &signed), signed.concat().iter().sum::<i128>());
        assert_eq!(obeys_the_laws(Sum, &unsigned), unsigned.concat().iter().sum::<u128>());
    }

    #[test]
    fn extremes_of_floats(parts in parts(prop_oneof![1 => Just(f64::NAN), 3 => -1e9..1e9_f64], 5)) {
        let mut numbers: Vec<f64> = parts.concat().into_iter().filter(|number| !number.is_nan()).collect();
        numbers.sort_by(|a, b| b.total_cmp(a));
        assert_eq!(obeys_the_laws(Min, &parts), numbers.last().copied());
        assert_eq!(obeys_the_laws(Max, &parts), numbers.first().copied());
        numbers.truncate(3);
        assert_eq!(*obeys_the_laws(TopN::new(3), &parts), numbers);
    }

    #[test]
    fn ties(parts in parts((0..4_u8, any::<u8>()), 6), n in 0..6_usize) {
        let mut all = parts.concat();
        let key = |pair: &(u8, u8)| pair.0;
        assert_eq!(obeys_the_laws(Latest, &parts), all.last().copied());
        assert_eq!(obeys_the_laws(Min::by(key), &parts), all.iter().copied().rev().min_by_key(key));
        assert_eq!(obeys_the_laws(Max::by(key), &parts), all.iter().copied().max_by_key(key));
        assert_eq!(obeys_the_laws(Latest::by(key), &parts), all.iter().copied().max_by_key(key));
        all.sort_by_key(|pair| std::cmp::Reverse(pair.0));
        all.truncate(n);
        assert_eq!(*obeys_the_laws(TopN::new(n).by(key), &parts), all);
    }

    /// The sizes lie on both sides of the change from a list to registers.
    #[test]
    fn approximations(mut parts in parts(-1000..1000, 800)) {
        let values = (obeys_the_laws(ApproxDistinct, &parts), obeys_the_laws(ApproxQuantiles, &parts));
        parts.reverse();
        assert_eq!((combined(&ApproxDistinct, parts.concat()), combined(&ApproxQuantiles, parts.concat())), values);
    }

    #[test]
    fn chains(parts in parts(any::<u16>(), 8)) {
        let members = (obeys_the_laws(Count, &parts), obeys_the_laws(Sum, &parts), obeys_the_laws(Latest, &parts));
        assert_eq!(obeys_the_laws((Count, Sum, Latest), &parts), members);
    }
}
