//! A stable sort whose code is shared by all types.
//!
//! The standard sort adds about 4 KB to a user's program for each type and key, and so does collecting into a
//! `BTreeSet` or a `BTreeMap`. This sort allocates unless the list is in order already, so it is not for a read.

use std::cmp::Ordering;

pub trait Order<T> {
    /// As `sort_by_key`.
    fn order_by<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.order_with(|a, b| key(a).cmp(&key(b)));
    }

    /// As `sort_by`.
    fn order_with(&mut self, compare: impl Fn(&T, &T) -> Ordering);
}

impl<T> Order<T> for [T] {
    fn order_with(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        for (to, from) in swaps(self.len(), &|a, b| compare(&self[a], &self[b])).into_iter().enumerate() {
            self.swap(to, from);
        }
    }
}

/// The swaps that sort a list: item `n` of the result is the place to swap place `n` with. A sorted list needs none.
#[inline(never)]
fn swaps(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    if (1..length).all(|place| compare(place - 1, place).is_le()) {
        return Vec::new();
    }
    let mut places: Vec<_> = (0..length).collect();
    places.sort_by(|a, b| compare(*a, *b));
    for to in 0..length {
        // If the item was at an earlier place, a swap has moved it since. Follow it to where it is now.
        while places[to] < to {
            places[to] = places[places[to]];
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Order;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_gives_what_the_stable_sort_gives(mut items: Vec<(u8, u16)>) {
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0 % 8);
            items.order_by(|item| item.0 % 8);
            prop_assert_eq!(items, expected);
        }
    }
}
