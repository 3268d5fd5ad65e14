//! A Bloom filter in one process, rebuilt from the database, as teams keep one with Guava.

use crate::strategies::FILTER_ERROR_RATE;
use anyhow::{Error, Result};
use bloomfilter::Bloom;
use parking_lot::RwLock;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct TimedFilter(Arc<RwLock<State>>);

#[derive(Default)]
struct State {
    /// Until it is first built, every id passes.
    bloom: Option<Bloom<i64>>,
    /// Since the last rebuild. The next one's scan may have begun before them.
    own_inserts: Vec<i64>,
}

impl TimedFilter {
    pub fn may_contain(&self, id: i64) -> bool {
        self.0.read().bloom.as_ref().is_none_or(|bloom| bloom.check(&id))
    }

    /// For a row that this instance has committed.
    pub fn add(&self, id: i64) {
        let mut state = self.0.write();
        state.own_inserts.push(id);
        if let Some(bloom) = &mut state.bloom {
            bloom.set(&id);
        }
    }

    /// The old filter answers until the new one is whole.
    pub fn rebuild(&self, scanned: &[i64]) -> Result<()> {
        let bloom =
            Bloom::new_for_fp_rate_with_seed(scanned.len(), FILTER_ERROR_RATE, &rand::random());
        let mut bloom = bloom.map_err(Error::msg)?;
        scanned.iter().for_each(|id| bloom.set(id));
        let mut state = self.0.write();
        state.own_inserts.drain(..).for_each(|id| bloom.set(&id));
        state.bloom = Some(bloom);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_inserts_count_at_once_and_outlive_an_older_scan_but_others_wait_for_one() {
        let (filter, table) = (TimedFilter::default(), Vec::from_iter(0..1200));
        let (old, own, others) = (&table[..1000], &table[1000..1100], &table[1100..]);
        let known = |ids: &[i64]| ids.iter().filter(|id| filter.may_contain(**id)).count();
        filter.rebuild(old).unwrap();
        own.iter().for_each(|id| filter.add(*id));
        assert_eq!(known(own), 100);
        filter.rebuild(old).unwrap();
        assert_eq!((known(old), known(own)), (1000, 100));
        assert!(known(others) < 10);
        filter.rebuild(&table).unwrap();
        assert_eq!(known(others), 100);
    }
}
