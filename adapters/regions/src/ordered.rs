//! An ordered map whose code is shared by all its types.
//!
//! Each type of `BTreeMap` adds about 9 KB to a user's program, and each type of `HashMap` about 2 KB. Here every key
//! is widened to three numbers and every value lies in a list beside the tree, so one type of tree serves them all.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::{Index, RangeInclusive};

type Wide = (u64, u64, u64);

/// One number of a key.
pub trait KeyPart: Copy {
    fn widened(self) -> u64;
    fn narrowed(wide: u64) -> Self;
}

macro_rules! key_parts {
    ($($number:ty),*) => {$(
        impl KeyPart for $number {
            fn widened(self) -> u64 {
                self as u64
            }

            fn narrowed(wide: u64) -> Self {
                wide as Self
            }
        }
    )*};
}

key_parts!(u32, u64, usize);

/// One, two or three numbers.
pub trait Key: Copy {
    fn wide(self) -> Wide;
    fn from_wide(wide: Wide) -> Self;
}

impl<A: KeyPart> Key for A {
    fn wide(self) -> Wide {
        (self.widened(), 0, 0)
    }

    fn from_wide(wide: Wide) -> Self {
        A::narrowed(wide.0)
    }
}

impl<A: KeyPart, B: KeyPart> Key for (A, B) {
    fn wide(self) -> Wide {
        (self.0.widened(), self.1.widened(), 0)
    }

    fn from_wide(wide: Wide) -> Self {
        (A::narrowed(wide.0), B::narrowed(wide.1))
    }
}

impl<A: KeyPart, B: KeyPart, C: KeyPart> Key for (A, B, C) {
    fn wide(self) -> Wide {
        (self.0.widened(), self.1.widened(), self.2.widened())
    }

    fn from_wide(wide: Wide) -> Self {
        (A::narrowed(wide.0), B::narrowed(wide.1), C::narrowed(wide.2))
    }
}

/// The part that does not depend on the types: where each key's value is, and which places are free.
#[derive(Clone, Debug, Default)]
struct Places {
    taken: BTreeMap<Wide, usize>,
    free: Vec<usize>,
}

impl Places {
    fn find_or_take(&mut self, key: Wide) -> usize {
        let next = self.taken.len();
        *self.taken.entry(key).or_insert_with(|| self.free.pop().unwrap_or(next))
    }

    fn release(&mut self, key: Wide) -> Option<usize> {
        self.taken.remove(&key).inspect(|place| self.free.push(*place))
    }
}

/// Without a type for the values, it is a set.
#[derive(Clone, Debug)]
pub struct Ordered<K, V = ()> {
    places: Places,
    values: Vec<Option<V>>,
    key: PhantomData<K>,
}

impl<K, V> Default for Ordered<K, V> {
    fn default() -> Self {
        Self { places: Places::default(), values: Vec::new(), key: PhantomData }
    }
}

impl<K: Key, V> Ordered<K, V> {
    pub fn len(&self) -> usize {
        self.places.taken.len()
    }

    pub fn is_empty(&self) -> bool {
        self.places.taken.is_empty()
    }

    pub fn get(&self, key: K) -> Option<&V> {
        self.values[*self.places.taken.get(&key.wide())?].as_ref()
    }

    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        self.values[*self.places.taken.get(&key.wide())?].as_mut()
    }

    /// A key's place, which the caller must fill.
    fn place(&mut self, key: K) -> &mut Option<V> {
        let place = self.places.find_or_take(key.wide());
        if place == self.values.len() {
            self.values.push(None);
        }
        &mut self.values[place]
    }

    pub fn insert(&mut self, key: K, value: V) {
        *self.place(key) = Some(value);
    }

    pub fn or_insert_with(&mut self, key: K, value: impl FnOnce() -> V) -> &mut V {
        self.place(key).get_or_insert_with(value)
    }

    /// A key's value, which starts as the default.
    pub fn or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.place(key).get_or_insert_default()
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        self.values[self.places.release(key.wide())?].take()
    }

    /// The entries within a range of keys, in their order.
    pub fn range(&self, keys: RangeInclusive<K>) -> impl DoubleEndedIterator<Item = (K, &V)> {
        self.between(keys.start().wide(), keys.end().wide())
    }

    /// All entries, in the order of their keys.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (K, &V)> {
        self.between((0, 0, 0), (u64::MAX, u64::MAX, u64::MAX))
    }

    fn between(&self, first: Wide, last: Wide) -> impl DoubleEndedIterator<Item = (K, &V)> {
        let entry = |(key, place): (&Wide, &usize)| (K::from_wide(*key), self.value_at(*place));
        self.places.taken.range(first..=last).map(entry)
    }

    fn value_at(&self, place: usize) -> &V {
        self.values[place].as_ref().expect("a place that is taken has a value")
    }

    /// Shows all entries in the order of their keys, and lets their values be changed.
    pub fn change_each(&mut self, mut change: impl FnMut(K, &mut V)) {
        for (key, place) in &self.places.taken {
            self.values[*place].iter_mut().for_each(|value| change(K::from_wide(*key), value));
        }
    }
}

impl<K: Key, V> Index<K> for Ordered<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        self.value_at(self.places.taken[&key.wide()])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_does_what_the_standard_map_does(steps in prop::collection::vec((0..3u32, 0..5u64, any::<Option<u8>>()), 0..200)) {
            let (mut map, mut expected, mut most) = (Ordered::default(), BTreeMap::new(), 0);
            for (first, second, value) in steps {
                match value {
                    Some(value) => {
                        map.insert((first, second), value);
                        expected.insert((first, second), value);
                    }
                    None => prop_assert_eq!(map.remove((first, second)), expected.remove(&(first, second))),
                }
                let keys = (first, 0)..=(first, u64::MAX);
                prop_assert!(map.range(keys.clone()).eq(expected.range(keys).map(|(key, value)| (*key, value))));
                prop_assert!(map.iter().eq(expected.iter().map(|(key, value)| (*key, value))));
                most = most.max(expected.len());
                prop_assert_eq!(map.values.len(), most);
            }
        }
    }
}
