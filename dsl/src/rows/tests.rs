use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::page::PageFormat;
use super::*;
use crate::shard::{Binding, EntryType, Sealer, ValueFormat};
use crate::store::{Codec, KEY_GROUPS};

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Debug)]
enum Edit {
    /// So many rows from a number on, with keys and values of these sizes.
    Insert(u16, u16, usize, usize),
    /// So many rows without values from a number on, after all that are inserted.
    Append(u16, u16),
    Remove(u16),
    RemoveRanks(u64, u64),
}

fn edits() -> impl Strategy<Value = Edit> {
    let sizes = || prop_oneof![4 => 0..20_usize, 1 => 300..900_usize, 1 => Just(5000_usize)];
    prop_oneof![
        3 => (0..900_u16, 1..60_u16, sizes(), sizes()).prop_map(|(a, b, c, d)| Edit::Insert(a, b, c, d)),
        1 => (0..900_u16, 1..900_u16).prop_map(|(first, count)| Edit::Append(first, count)),
        2 => (0..900_u16).prop_map(Edit::Remove),
        1 => (0..200_u64, 0..400_u64).prop_map(|(start, count)| Edit::RemoveRanks(start, count)),
    ]
}

fn rows_of(tree: &mut Tree<'_>, ranks: std::ops::Range<u64>, reversed: bool) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut rows = Vec::new();
    let visit = &mut |key: &[u8], value: &[u8]| {
        rows.push((key.to_vec(), value.to_vec()));
        Ok(())
    };
    tree.visit(ranks, reversed, visit).unwrap();
    rows
}

fn apply(edit: &Edit, tree: &mut Tree<'_>, model: &mut Model) {
    match *edit {
        Edit::Insert(first, count, key_size, value_size) => {
            for number in first..first + count {
                // Long keys differ only at their ends, which makes long separators and deep trees.
                let key = [&vec![7; key_size / 300 * 300][..], &number.to_be_bytes()].concat();
                let value = vec![number as u8; value_size];
                assert_eq!(tree.insert(&key, &value).unwrap(), model.insert(key, value).is_none());
            }
        }
        Edit::Append(first, count) => {
            let rows: Vec<_> =
                (first..first + count).map(|number| [[8, 0], number.to_be_bytes()].concat()).collect();
            for row in &rows[..tree.append(rows.iter().map(Vec::as_slice)).unwrap()] {
                assert!(model.keys().next_back() < Some(row));
                model.insert(row.clone(), Vec::new());
            }
        }
        Edit::Remove(number) => {
            let key = number.to_be_bytes();
            assert_eq!(tree.rank(&key).unwrap(), model.range(..key.to_vec()).count() as u64);
            let first = tree.first(&key, |row| Some(row.to_vec())).unwrap();
            assert_eq!(first.as_ref(), model.range(key.to_vec()..).next().map(|(row, _)| row));
            assert_eq!(tree.remove(&key).unwrap(), model.remove(&key[..]).is_some());
        }
        Edit::RemoveRanks(start, count) => {
            tree.remove_ranks(start..start + count).unwrap();
            let mut rank = 0..;
            model.retain(|_, _| !(start..start + count).contains(&rank.next().unwrap()));
        }
    }
}

fn bytes_of(key: &impl SortKey) -> Vec<u8> {
    let mut bytes = Vec::new();
    key.write(&mut bytes);
    bytes
}

type Mixed = (Reverse<String>, Option<i16>, Vec<u8>, char);

fn mixed() -> impl Strategy<Value = Mixed> {
    let list = prop::collection::vec(0..2_u8, 0..3);
    ("[\0aé]{0,2}".prop_map(Reverse), prop::option::of(-1..2_i16), list, any::<char>())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_tree_is_an_ordered_map_as_of_every_batch(
        batches in prop::collection::vec(prop::collection::vec(edits(), 1..8), 1..8),
        key in prop_oneof![Just(vec![1]), Just(vec![1; 500])],
    ) {
        let shard = page_type().new_shard(Binding::in_memory(0, Arc::default()), 0..KEY_GROUPS);
        let shard: &mut PageShard = &mut shard.typed();
        let mut models = vec![Model::new()];
        for (txid, batch) in (1..).zip(batches.iter().chain([&vec![Edit::RemoveRanks(0, 10_000)]])) {
            let mut model = models[models.len() - 1].clone();
            let root = shard.locate_one(PageKey::root(&key), false).unwrap();
            batch.iter().for_each(|edit| apply(edit, &mut Tree::new(shard, root, txid, &key), &mut model));
            let mut sealer = Sealer::default();
            while shard.seal(0, false, &mut sealer, &mut |_, _| {}, &mut |_, _, _| {}).unwrap().is_none() {}
            models.push(model);
        }
        for (txid, model) in (0..).zip(&models) {
            let root = shard.locate_one(PageKey::root(&key), false).unwrap();
            let mut tree = Tree::new(shard, root, txid, &[]);
            prop_assert_eq!(tree.len(), model.len() as u64);
            prop_assert!(model.is_empty() || tree.key() == key);
            prop_assert_eq!(rows_of(&mut tree, 0..u64::MAX, false), Vec::from_iter(model.clone()));
            let some: Vec<_> = model.clone().into_iter().skip(3).take(90).rev().collect();
            prop_assert_eq!(rows_of(&mut tree, 3..93, true), some);
        }
        let mut pages = 0;
        shard.scan(models.len() as u64, &mut |_, _| pages += 1).unwrap();
        prop_assert_eq!(pages, 0);
    }

    #[test]
    fn a_page_reads_back_or_is_refused(rows in 1..9_u8, damage in any::<(prop::sample::Index, u8)>()) {
        let mut page = Page::default();
        (0..rows).for_each(|row| page.insert(row.into(), &[row], &vec![row; row.into()]));
        for codec in [Codec::MessagePack, Codec::Json] {
            let mut bytes = Vec::new();
            PageFormat.encode(codec, &page, &mut bytes).unwrap();
            let copy = PageFormat.decode(codec, &bytes).unwrap();
            prop_assert!((0..page.len()).all(|index| copy.entry(index) == page.entry(index)));
            *damage.0.get_mut(&mut bytes) = damage.1;
            prop_assert!(PageFormat.decode(codec, &bytes).ok().is_none_or(|page| page.len() > 0));
        }
    }

    #[test]
    fn sort_keys_compare_as_their_values_do(values in prop::collection::vec(mixed(), 8), floats in any::<[f64; 2]>()) {
        for pair in values.windows(2) {
            prop_assert_eq!(bytes_of(&pair[0]).cmp(&bytes_of(&pair[1])), pair[0].cmp(&pair[1]));
            prop_assert_eq!(&Mixed::read(&mut &bytes_of(&pair[0])[..]).unwrap(), &pair[0]);
        }
        prop_assert_eq!(bytes_of(&floats[0]).cmp(&bytes_of(&floats[1])), floats[0].total_cmp(&floats[1]));
        prop_assert_eq!(f64::read(&mut &bytes_of(&floats[0])[..]).unwrap().to_bits(), floats[0].to_bits());
    }
}
