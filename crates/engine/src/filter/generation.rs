//! A filter that grows by adding layers. An id is hashed once, and lives in one layer.
//!
//! Adding never grows it: `add` stops where a layer is needed, so that the caller can check its
//! limits and replicate the step in its exact place among the ids.

use super::layer::Layer;
use super::shape::{Layout, Shape};
use super::sizing;
use guard_filter::cpu::Cpu;
use std::cell::Cell;
use std::num::NonZeroU64;
use std::sync::Arc;

pub const LOWEST_ERROR_RATE: f64 = 1e-9;
pub const LARGEST_CAPACITY: u64 = 1_000_000_000_000;
pub const LARGEST_EXPANSION: u16 = 32_768;
/// So that the number is exact in Lua and JavaScript.
pub const LAST_GENERATION: u64 = (1 << 53) - 1;
pub const MOST_LAYERS: usize = 128;

/// Past this `fill_ratio`, a filter should be built larger.
pub const NEARLY_FULL: f64 = 0.7;

/// Every lookup probes every layer. So after this many, each at least doubles the filter.
const LAYERS_BY_RECIPE: usize = 8;
/// So many ids are hashed, and their memory requested, before the first is needed.
const BATCH: usize = 32;
/// A saturated generation asks again to grow after this many new ids.
const ASK_EVERY: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Recipe {
    pub layout: Layout,
    pub error_rate: f64,
    pub capacity: u64,
    /// Each layer holds so many times more than the last. Zero for a filter that never grows.
    pub expansion: u16,
}

impl Recipe {
    /// For a filter that BFADD makes.
    pub const DEFAULT: Self =
        Self { layout: Layout::Blocked, error_rate: 0.01, capacity: 100_000, expansion: 2 };

    pub fn first_layer(&self) -> Shape {
        let share = if self.expansion == 0 { 1.0 } else { sizing::share(0) };
        sizing::shape(self.layout, self.capacity, self.error_rate * share)
    }
}

/// How far `add` got.
#[derive(Debug, Default, PartialEq)]
pub struct Progress {
    pub taken: usize,
    pub new: u64,
}

pub struct Generation {
    recipe: Recipe,
    seed: u64,
    /// Oldest first.
    pub(super) layers: Vec<Layer>,
    /// Of the journal that has seen every change to these bits. See `journal`.
    journal_epoch: Option<Arc<u64>>,
    /// The epoch in which it is known to have every add. The server lends a value that it is
    /// renaming only for reading, hence the cell.
    whole_in: Cell<Option<NonZeroU64>>,
}

/// A clone's bits go their own way, so it has no journal, and misses the adds to come.
impl Clone for Generation {
    fn clone(&self) -> Self {
        Self {
            layers: self.layers.clone(),
            journal_epoch: None,
            whole_in: Cell::default(),
            ..*self
        }
    }
}

impl Generation {
    pub fn new(recipe: Recipe, seed: u64, first_layer: Shape) -> Self {
        let layers = vec![Layer::new(recipe.layout, first_layer, 0)];
        Self { recipe, seed, layers, journal_epoch: None, whole_in: Cell::default() }
    }

    #[inline]
    pub(super) fn is_whole_in(&self, epoch: u64) -> bool {
        self.whole_in.get().is_some_and(|it| it.get() == epoch)
    }

    pub(super) fn set_whole_in(&self, epoch: u64) {
        self.whole_in.set(NonZeroU64::new(epoch));
    }

    pub(super) fn doubt(&self) {
        self.whole_in.set(None);
    }

    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Tells it from the filter's other builds, and is the same in every copy of it.
    pub fn number(&self) -> u64 {
        self.seed & LAST_GENERATION
    }

    #[inline]
    fn hash(&self, id: &[u8]) -> u64 {
        guard_filter::hash(id, self.seed)
    }

    /// Newest first: the largest layer holds most of the ids.
    #[inline]
    fn holds<C: Cpu>(layers: &[Layer], hash: u64) -> bool {
        layers.iter().rev().any(|layer| layer.contains::<C>(hash))
    }

    #[inline]
    pub fn contains<C: Cpu>(&self, id: &[u8], _: C) -> bool {
        Self::holds::<C>(&self.layers, self.hash(id))
    }

    #[inline]
    fn hash_batch<C: Cpu>(&self, ids: &[impl AsRef<[u8]>]) -> [u64; BATCH] {
        let mut hashes = [0; BATCH];
        for (hash, id) in hashes.iter_mut().zip(ids) {
            *hash = self.hash(id.as_ref());
        }
        // Apart from the hashing, so that the page walks overlap too.
        for layer in &self.layers {
            hashes[..ids.len()].iter().for_each(|hash| layer.prefetch::<C>(*hash));
        }
        hashes
    }

    pub fn contains_each<C: Cpu>(
        &self,
        ids: &[impl AsRef<[u8]>],
        _: C,
        mut answer: impl FnMut(bool),
    ) {
        for batch in ids.chunks(BATCH) {
            for hash in &self.hash_batch::<C>(batch)[..batch.len()] {
                answer(Self::holds::<C>(&self.layers, *hash));
            }
        }
    }

    /// With `may_grow`, stops before a new id for which a layer should be added first.
    pub fn add(&mut self, ids: &[impl AsRef<[u8]>], may_grow: bool, cpu: impl Cpu) -> Progress {
        self.end_journal();
        self.add_and_record(ids, may_grow, cpu, |_, _| {})
    }

    /// `record` gets the layer and the hash of each insert that set a bit.
    pub fn add_and_record<C: Cpu>(
        &mut self,
        ids: &[impl AsRef<[u8]>],
        may_grow: bool,
        _: C,
        mut record: impl FnMut(usize, u64),
    ) -> Progress {
        let may_grow = may_grow && self.recipe.expansion > 0 && self.layers.len() < MOST_LAYERS;
        let mut progress = Progress::default();
        for batch in ids.chunks(BATCH) {
            let hashes = self.hash_batch::<C>(batch);
            let Some((newest, older)) = self.layers.split_last_mut() else { break };
            for hash in &hashes[..batch.len()] {
                if !Self::holds::<C>(older, *hash) {
                    let excess = newest.items.checked_sub(newest.shape.capacity);
                    let asks = may_grow && excess.is_some_and(|n| n.is_multiple_of(ASK_EVERY));
                    if asks && !newest.contains::<C>(*hash) {
                        return progress;
                    }
                    let is_new = newest.insert::<C>(*hash);
                    progress.new += u64::from(is_new);
                    if is_new {
                        record(older.len(), *hash);
                    }
                }
                progress.taken += 1;
            }
        }
        progress
    }

    /// The layers that could come next, best first, with `waiting` ids still to add. The last is the
    /// one that the recipe asks for.
    pub fn next_layers(&self, waiting: u64) -> impl Iterator<Item = Shape> + use<> {
        let Recipe { layout, capacity, expansion, .. } = self.recipe;
        let last = self.layers.last().map_or(capacity, |layer| layer.shape.capacity);
        let least = last.saturating_mul(expansion.into()).clamp(1, LARGEST_CAPACITY);
        let wanted = match self.layers.len() < LAYERS_BY_RECIPE {
            true => least,
            false => self.capacity().max(waiting).clamp(least, LARGEST_CAPACITY),
        };
        let error_rate = self.recipe.error_rate * sizing::share(self.layers.len());
        std::iter::successors(Some(wanted), move |size| {
            (*size > least).then(|| least.max(size / 4))
        })
        .map(move |capacity| sizing::shape(layout, capacity, error_rate))
    }

    pub fn grow(&mut self, shape: Shape) {
        self.layers.push(Layer::new(self.recipe.layout, shape, self.layers.len()));
    }

    #[inline]
    pub fn journal_epoch(&self) -> Option<u64> {
        self.journal_epoch.as_deref().copied()
    }

    pub fn tie_to_journal(&mut self, epoch: Arc<u64>) {
        self.journal_epoch = Some(epoch);
    }

    #[inline]
    pub(super) fn end_journal(&mut self) {
        self.journal_epoch = None;
    }

    pub fn shapes(&self) -> impl Iterator<Item = Shape> {
        self.layers.iter().map(|layer| layer.shape)
    }

    /// For a byte of the layers laid end to end: its layer, its offset, and that layer from there on.
    pub fn bits_from(&self, mut byte: u64) -> Option<(usize, usize, &[u8])> {
        for (index, layer) in self.layers.iter().enumerate() {
            match byte.checked_sub(layer.shape.bytes) {
                Some(beyond) => byte = beyond,
                None => return Some((index, byte as usize, &layer.bits()[byte as usize..])),
            }
        }
        None
    }

    pub fn layer_count(&self) -> usize {
        self.layers.len()
    }

    pub fn capacity(&self) -> u64 {
        self.layers.iter().map(|layer| layer.shape.capacity).sum()
    }

    pub fn items(&self) -> u64 {
        self.layers.iter().map(|layer| layer.items).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.layers.iter().map(|layer| layer.shape.bytes).sum()
    }

    pub fn fill_ratio(&self) -> f64 {
        self.items() as f64 / self.recipe.capacity as f64
    }

    pub fn is_nearly_full(&self) -> bool {
        self.fill_ratio() > NEARLY_FULL
    }

    pub fn is_saturated(&self) -> bool {
        self.layers.iter().any(Layer::is_saturated)
    }

    pub fn estimated_error_rate(&self) -> f64 {
        let rates = self.layers.iter().map(|layer| layer.error_rate(self.recipe.layout));
        rates.fold(0.0, |either, rate| either + rate - either * rate)
    }
}
