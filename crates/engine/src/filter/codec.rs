//! A filter as bytes: a small outline, then the bits in chunks.
//!
//! The outline is everything but the bits. Adopting one is how a replica follows a reserve, a growth
//! step, a commit, a mark or a suspension: layers that it already has keep their bits, and new ones
//! are empty.

use super::generation::MOST_LAYERS;
use super::{Build, Control, Filter, Generation, Layout, Mark, Recipe, Role, Shape};
use super::{LARGEST_CAPACITY, LARGEST_EXPANSION, LONGEST_TOKEN, LOWEST_ERROR_RATE};
use crate::codec::{Damaged, Reader, Writer, ensure, unless_zero};

pub const CHUNK_BYTES: usize = 1 << 20;
/// Bounds a layer's bytes and items, so that sums over layers cannot overflow.
const LARGEST_COUNT: u64 = 1 << 48;

/// An outline's first byte says what it has of a live generation. Version 1 refuses the last.
const NO_LIVE: u8 = 0;
const LIVE: u8 = 1;
const LIVE_AND_MARK: u8 = 2;

#[derive(Clone, Debug, PartialEq)]
struct Plan {
    recipe: Recipe,
    seed: u64,
    /// Each with its count of items.
    layers: Vec<(Shape, u64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    control: Control,
    /// By `Role`.
    plans: [Option<Plan>; 2],
}

pub struct Chunk<'a> {
    pub role: Role,
    pub layer: usize,
    pub offset: usize,
    pub bits: &'a [u8],
}

impl Filter {
    pub fn outline(&self) -> Outline {
        let plans = self.generations.each_ref().map(|generation| generation.as_ref().map(Plan::of));
        Outline { control: self.control.clone(), plans }
    }

    /// The layers that adopting `outline` would allocate, each with its count of items.
    pub fn missing_layers(&self, outline: &Outline) -> Vec<(Shape, u64)> {
        let missing = |plan: &Plan| {
            let kept = self.generations.iter().flatten().find(|old| plan.continues(old));
            plan.layers[kept.map_or(0, Generation::layer_count)..].to_vec()
        };
        outline.plans.iter().flatten().flat_map(missing).collect()
    }

    pub fn adopt(&mut self, outline: Outline) {
        self.end_journal();
        self.doubt();
        let mut old = std::mem::take(&mut self.generations);
        self.control = outline.control;
        self.generations = outline.plans.map(|plan| {
            let plan = plan?;
            let kept = old.iter_mut().find_map(|old| old.take_if(|old| plan.continues(old)));
            let (first, _) = plan.layers.first()?;
            let mut generation =
                kept.unwrap_or_else(|| Generation::new(plan.recipe, plan.seed, *first));
            for (shape, _) in &plan.layers[generation.layer_count()..] {
                generation.grow(*shape);
            }
            for (layer, (_, items)) in generation.layers.iter_mut().zip(plan.layers) {
                layer.items = items;
            }
            Some(generation)
        });
    }

    /// All the bits, in the order in which a dump holds them.
    pub fn chunks(&self) -> Vec<Chunk<'_>> {
        let mut chunks = Vec::new();
        for role in [Role::Live, Role::Building] {
            let layers = self.generation(role).into_iter().flat_map(|it| &it.layers);
            for (layer, bits) in layers.map(|layer| layer.bits()).enumerate() {
                let pieces = bits.chunks(CHUNK_BYTES).zip((0..).step_by(CHUNK_BYTES));
                chunks.extend(pieces.map(|(bits, offset)| Chunk { role, layer, offset, bits }));
            }
        }
        chunks
    }

    pub fn merge(
        &mut self,
        role: Role,
        layer: usize,
        offset: usize,
        bits: &[u8],
    ) -> Result<(), Damaged> {
        self.end_journal();
        let layer = self.generation_mut(role).and_then(|it| it.layers.get_mut(layer));
        ensure(layer.is_some_and(|layer| layer.merge(offset, bits)), "bits lie outside the filter")
    }
}

impl Outline {
    pub fn largest_generation(&self) -> u64 {
        let bytes = |plan: &Plan| plan.layers.iter().map(|(shape, _)| shape.bytes).sum();
        self.plans.iter().flatten().map(bytes).max().unwrap_or(0)
    }

    pub fn suspended(mut self) -> Self {
        self.control.gating_until = None;
        self
    }

    pub fn has_mark(&self) -> bool {
        self.control.mark.is_some()
    }

    pub fn encode(&self, out: &mut Writer) {
        let [live, building] = &self.plans;
        match (live, self.control.mark) {
            (None, _) => out.u8(NO_LIVE),
            (Some(_), None) => out.u8(LIVE),
            (Some(_), Some(mark)) => out.u8(LIVE_AND_MARK).time(mark.time).time(mark.until),
        };
        if let Some(plan) = live {
            out.time(self.control.gating_until.unwrap_or(0));
            plan.encode(out.u64(self.control.committed_in.unwrap_or(0)));
        }
        out.u8(building.is_some().into());
        if let (Some(plan), Some(build)) = (building, &self.control.build) {
            out.u16(build.token.len() as u16).bytes(&build.token);
            plan.encode(out.u64(build.epoch).time(build.active_at));
        }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        let (mut input, mut control) = (Reader(bytes), Control::default());
        let (mut live, mut building) = (None, None);
        let first = input.u8()?;
        ensure(first <= LIVE_AND_MARK, "a filter is of an unknown form")?;
        if first == LIVE_AND_MARK {
            control.mark = Some(Mark { time: input.time()?, until: input.time()?, timeline: None });
        }
        if first != NO_LIVE {
            control.gating_until = unless_zero(input.time()?);
            control.committed_in = unless_zero(input.u64()?);
            live = Some(Plan::decode(&mut input)?);
        }
        if let Some(mark) = control.mark {
            let is_within = control.gating_until.is_none_or(|end| end <= mark.until);
            ensure(mark.time < mark.until && is_within, "a mark's times are impossible")?;
        }
        if input.flag()? {
            let length = input.u16()?.into();
            ensure(length <= LONGEST_TOKEN, "a build token is too long")?;
            let token = input.bytes(length)?.to_vec();
            control.build = Some(Build { token, epoch: input.u64()?, active_at: input.time()? });
            building = Some(Plan::decode(&mut input)?);
        }
        input.finish()?;
        let seed = |plan: &Option<Plan>| plan.as_ref().map(|plan| plan.seed);
        ensure(
            seed(&live) != seed(&building),
            "a filter has no generation, or the same one twice",
        )?;
        Ok(Self { control, plans: [live, building] })
    }
}

impl Plan {
    fn of(generation: &Generation) -> Self {
        // A restored count may start at the bound, and what is saved must load again.
        let layers = generation.layers.iter();
        let layers = layers.map(|layer| (layer.shape, layer.items.min(LARGEST_COUNT))).collect();
        Self { recipe: *generation.recipe(), seed: generation.seed(), layers }
    }

    /// Whether this is `old`, perhaps with more items and layers.
    fn continues(&self, old: &Generation) -> bool {
        let mut shapes = self.layers.iter().map(|(shape, _)| *shape);
        (self.seed, &self.recipe) == (old.seed(), old.recipe())
            && old.layers.iter().all(|layer| shapes.next() == Some(layer.shape))
    }

    fn encode(&self, out: &mut Writer) {
        let Recipe { layout, error_rate, capacity, expansion } = self.recipe;
        out.u8((layout == Layout::Compact).into()).u64(error_rate.to_bits()).u64(capacity);
        out.u16(expansion).u64(self.seed).u8(self.layers.len() as u8);
        for (shape, items) in &self.layers {
            out.u64(shape.capacity).u64(shape.bytes).u8(shape.probes).u64(*items);
        }
    }

    fn decode(input: &mut Reader) -> Result<Self, Damaged> {
        let layout = if input.flag()? { Layout::Compact } else { Layout::Blocked };
        let (error_rate, capacity) = (f64::from_bits(input.u64()?), input.u64()?);
        let (expansion, seed, count) = (input.u16()?, input.u64()?, usize::from(input.u8()?));
        ensure((LOWEST_ERROR_RATE..1.0).contains(&error_rate), "the error rate is out of range")?;
        ensure((1..=LARGEST_CAPACITY).contains(&capacity), "the capacity is out of range")?;
        ensure(expansion <= LARGEST_EXPANSION, "the expansion is out of range")?;
        ensure((1..=MOST_LAYERS).contains(&count), "the number of layers is out of range")?;
        let layer = |_| {
            let shape = Shape { capacity: input.u64()?, bytes: input.u64()?, probes: input.u8()? };
            let items = input.u64()?;
            let is_bounded =
                shape.capacity <= LARGEST_CAPACITY && shape.bytes.max(items) <= LARGEST_COUNT;
            ensure(is_bounded && shape.suits(layout), "a layer's shape is impossible")?;
            Ok((shape, items))
        };
        let layers = (0..count).map(layer).collect::<Result<_, _>>()?;
        Ok(Self { recipe: Recipe { layout, error_rate, capacity, expansion }, seed, layers })
    }
}
