//! Makes sure that what is stored reads back equal.

use serde::Serialize;

use super::fingerprint::{Findings, Paths, WideIntegers};
use crate::data::Key;
use crate::store::Codec;

const SOME_NULL: &str = "it holds `Some` of `None` or of `()`, which would read back as `None`; wrap the inner value \
                         in a tuple or a struct";

/// Refuses a `Some` that `packed`, the value's MessagePack, has lost. It needs no memory of earlier values.
#[cfg(feature = "views")]
pub(crate) fn refuse_some_null<T: Serialize>(value: &T, packed: &[u8]) -> anyhow::Result<()> {
    const NIL: u8 = 0xc0;
    if packed.contains(&NIL) && Findings::of(value, None).some_null {
        return Err(anyhow::Error::msg(SOME_NULL));
    }
    Ok(())
}

/// Checks the keys, or the values, of one state.
///
/// JSON loses values of a sound shape, such as a NaN, so each is read back. MessagePack keeps every number and text,
/// so a value is read back only if it has a part that no value before it had.
#[derive(Default)]
pub struct RoundTrip {
    known: Paths,
    pub wide: WideIntegers,
}

impl RoundTrip {
    /// `read_back` decodes the encoding of `value`.
    #[inline]
    pub fn check<T: Serialize>(
        &mut self,
        codec: Codec,
        value: &T,
        read_back: &dyn Fn() -> anyhow::Result<T>,
    ) -> anyhow::Result<()> {
        if codec == Codec::MessagePack {
            let found = Findings::of(value, Some(&mut self.known));
            self.wide.absorb(found.wide);
            if !found.novel {
                return Ok(());
            }
        }
        let copy = match read_back() {
            Ok(copy) => Ok(Findings::of(&copy, None)),
            Err(cause) => Err(cause),
        };
        self.compare(codec, &Findings::of(value, None), copy)
    }

    /// Like [`check`](Self::check), for a key and its encoding.
    #[inline]
    pub fn check_key<K: Key>(&mut self, codec: Codec, key: &K, bytes: &[u8]) -> anyhow::Result<()> {
        // A key may come back in another spelling.
        self.check(codec, key, &|| {
            let copy = codec.decode(bytes)?;
            Ok(if copy == *key { key.clone() } else { copy })
        })
    }

    fn compare(
        &mut self,
        codec: Codec,
        value: &Findings,
        copy: anyhow::Result<Findings>,
    ) -> anyhow::Result<()> {
        if copy.as_ref().is_ok_and(|copy| copy.fingerprint == value.fingerprint) {
            return Ok(());
        }
        self.known = Paths::default();
        Err(match copy {
            _ if value.not_finite && codec == Codec::Json => {
                anyhow::anyhow!("it holds a NaN or an infinity, and the store's JSON has neither")
            }
            Err(cause) => cause.context("it could not be read back"),
            Ok(_) if value.some_null => anyhow::Error::msg(SOME_NULL),
            Ok(_) => anyhow::anyhow!(
                "it would read back as another value; see to its `Serialize` and `Deserialize`"
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use serde::de::DeserializeOwned;
    use serde::{Deserialize, Serialize};

    use super::{Codec, RoundTrip};

    const CODECS: [Codec; 2] = [Codec::MessagePack, Codec::Json];

    /// What one checker says to each of the values in turn.
    fn verdicts<T: Serialize + DeserializeOwned>(codec: Codec, values: &[T]) -> Vec<bool> {
        let mut round_trip = RoundTrip::default();
        let passes = |value| round_trip.check(codec, value, &|| codec.decode(&codec.to_vec(value)?)).is_ok();
        values.iter().map(passes).collect()
    }

    #[test]
    fn collections_pass_in_whatever_order_they_come_back() {
        let set: HashSet<String> = (0..100).map(|number| number.to_string()).collect();
        let map: HashMap<u32, HashSet<String>> = (0..100).map(|number| (number, set.clone())).collect();
        for codec in CODECS {
            assert_eq!(verdicts(codec, &[(map.clone(), u128::MAX, 0.1_f32, -0.0, 'é')]), [true]);
        }
    }

    #[test]
    fn a_wide_value_is_read_back_only_once() {
        let (value, mut round_trip) = ([[0_u8; 8]; 8], RoundTrip::default());
        round_trip.check(Codec::MessagePack, &value, &|| Ok(value)).unwrap();
        round_trip.check(Codec::MessagePack, &value, &|| anyhow::bail!("it is read again")).unwrap();
    }

    #[test]
    fn some_of_none_is_refused_every_time_and_wherever_it_is() {
        let sound = vec![None, Some(Some(1))];
        let lossy = vec![Some(Some(1)), Some(None)];
        for codec in CODECS {
            let values = [sound.clone(), lossy.clone(), lossy.clone(), sound.clone()];
            assert_eq!(verdicts(codec, &values), [true, false, false, true]);
            assert_eq!(verdicts(codec, &[None, Some(())]), [true, false]);
        }
    }

    #[test]
    fn only_json_refuses_floats_that_are_not_finite() {
        let values = [Some(1.0), Some(f64::INFINITY), Some(f64::NAN), None];
        assert_eq!(verdicts(Codec::Json, &values), [true, false, false, true]);
        assert_eq!(verdicts(Codec::MessagePack, &values), [true; 4]);
    }

    #[test]
    fn a_field_that_is_skipped_without_a_default_is_refused() {
        #[derive(Serialize, Deserialize)]
        struct Tags {
            #[serde(skip_serializing_if = "Vec::is_empty")]
            tags: Vec<u8>,
        }

        for codec in CODECS {
            assert_eq!(verdicts(codec, &[Tags { tags: vec![1] }, Tags { tags: vec![] }]), [true, false]);
        }
    }

    #[test]
    fn json_that_is_too_deep_to_read_is_refused() {
        let nested = |depth| (0..depth).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
        assert_eq!(verdicts(Codec::Json, &[nested(127), nested(128)]), [true, false]);
    }
}
