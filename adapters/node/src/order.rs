//! Sorting for lists that are sorted seldom.
//!
//! The standard sort adds about 6 KB to a user's program for each type and key. These share one copy of it, but
//! they allocate, and so are not for a read.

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

/// For each place in turn, the place to swap it with.
#[inline(never)]
fn swaps(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut places: Vec<_> = (0..length).collect();
    places.sort_unstable_by(|a, b| compare(*a, *b).then(a.cmp(b)));
    for to in 0..length {
        // An item at an earlier place has been swapped away since.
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
