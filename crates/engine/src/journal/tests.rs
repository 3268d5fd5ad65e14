use super::*;
use crate::FOREVER;
use crate::filter::{Filter, Now, Portable, Recipe, Role};
use crate::policy;
use guard_filter::copy::FilterCopy;
use guard_filter::update::{LONGEST_REPLY, State, Update};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::ops::Range;
use std::time::Duration;

struct Node {
    cache: Cache,
    journals: Journals,
}

const NOW: Now = Now { time: 0, epoch: 1, clock_lost: 0 };

fn filter(capacity: u64) -> Filter {
    let (recipe, mut filter) = (Recipe { capacity, ..Recipe::DEFAULT }, Filter::default());
    filter.reserve(b"", Generation::new(recipe, 7, recipe.first_layer()), NOW);
    filter.commit(FOREVER, 0);
    filter
}

fn live(filter: &mut Filter) -> &mut Generation {
    filter.generation_mut(Role::Live).unwrap()
}

fn exact_copy() -> FilterCopy<Duration> {
    FilterCopy::new(Duration::ZERO, u64::MAX)
}

impl Node {
    fn with_limit(bytes: u64) -> Self {
        let mut journals = Journals::default();
        journals.set_limit(bytes);
        Self { cache: Cache::new(StdRng::seed_from_u64(1)), journals }
    }

    fn add(&mut self, filter: &mut Filter, ids: Range<u64>) {
        let (ids, live) = (Vec::from_iter(ids.map(|id| id.to_string())), live(filter));
        let mut rest = &ids[..];
        while !rest.is_empty() {
            rest = &rest[self.journals.add(live, rest, true, Portable).taken..];
            if !rest.is_empty() {
                live.grow(live.next_layers(1).next().unwrap());
            }
        }
    }

    fn ask(
        &mut self,
        filter: &mut Filter,
        cursor: Option<Cursor>,
    ) -> Result<Update<Vec<u8>>, NoCopy> {
        let request = SyncRequest { cursor, most_bytes: u64::MAX, prefix: b"order:" };
        Ok(self.journals.sync(filter, request, &mut self.cache, NOW)?.map_bits(<[u8]>::to_vec))
    }

    fn sync(&mut self, filter: &mut Filter, copy: &mut FilterCopy<Duration>) -> State {
        let update = self.ask(filter, Cursor::parse(copy.cursor().as_bytes())).unwrap();
        assert!(update.adds.len() + update.bits.len() + update.layers.len() < LONGEST_REPLY - 500);
        copy.apply(&update, Duration::ZERO).unwrap();
        update.state
    }

    fn copy(&mut self, filter: &mut Filter) -> FilterCopy<Duration> {
        let mut copy = exact_copy();
        assert!((0..100).any(|_| self.sync(filter, &mut copy) == State::Current));
        copy
    }

    fn pass(&mut self, time: Millis) {
        self.cache.clock.set(self.cache.clock.wall() + time);
        self.journals.sweep(&self.cache);
    }
}

fn assert_agree(filter: &mut Filter, copy: &FilterCopy<Duration>, ids: Range<u64>) {
    for id in ids.map(|id| id.to_string().into_bytes()) {
        assert_eq!(copy.lacked(&id), !live(filter).contains(&id, Portable));
    }
}

#[test]
fn a_long_copy_ends_equal_though_the_filter_outgrows_it_and_the_journal_meanwhile() {
    let (mut node, mut filter, mut copy) =
        (Node::with_limit(400_000), filter(500_000), exact_copy());
    node.add(&mut filter, 0..480_000);
    let mut added = 480_000;
    while node.sync(&mut filter, &mut copy) != State::Current {
        node.add(&mut filter, added..added + 10_000);
        added += 10_000;
        assert!(added < 800_000, "the copy never ends");
    }
    assert!(live(&mut filter).layer_count() > 1 && (added - 480_000) * 9 > 400_000);
    assert_agree(&mut filter, &copy, 470_000..added + 50_000);
}

#[test]
fn more_adds_than_a_reply_holds_come_in_several() {
    let (mut node, mut filter) = (Node::with_limit(1 << 20), filter(100));
    let mut copy = node.copy(&mut filter);
    node.add(&mut filter, 0..70_000);
    let states = [(); 3].map(|()| node.sync(&mut filter, &mut copy));
    assert_eq!(states, [State::Partial, State::Partial, State::Current]);
    assert_agree(&mut filter, &copy, 0..100_000);
}

#[test]
fn journals_share_the_limit_and_a_quiet_filters_copy_outlasts_a_busy_ones() {
    let (mut node, mut quiet, mut busy) = (Node::with_limit(20_000), filter(100), filter(100));
    let [mut prompt, mut late] = [(); 2].map(|()| node.copy(&mut quiet));
    let mut of_busy = node.copy(&mut busy);
    node.add(&mut quiet, 0..10);
    node.sync(&mut quiet, &mut prompt);
    node.add(&mut busy, 0..10_000);
    assert!((17_000..=20_000).contains(&node.journals.bytes()));
    node.add(&mut quiet, 10..20);
    assert_eq!(node.sync(&mut quiet, &mut prompt), State::Current);
    assert_agree(&mut quiet, &prompt, 0..100);
    assert_eq!(node.sync(&mut quiet, &mut late), State::New);
    assert_eq!(node.sync(&mut busy, &mut of_busy), State::New);

    node.journals.set_limit(JOURNAL_COST);
    assert_eq!((node.journals.count(), node.journals.bytes()), (1, JOURNAL_COST));
    assert_eq!(node.ask(&mut filter(100), None), Err(NoCopy::NoJournal));
}

#[test]
fn a_journal_ends_with_any_change_that_it_cannot_record() {
    type Event = fn(&mut Node, &mut Filter);
    let events: [(Event, bool); 10] = [
        (|node, _| node.pass(IDLE - SECOND), false),
        (|_, filter| filter.mark(0, IDLE, NOW), false),
        (|_, filter| drop(filter.clone()), false),
        (|node, _| node.pass(IDLE), true),
        (|node, _| node.cache.set_role(false), true),
        (|_, filter| *filter = filter.clone(), true),
        (|_, filter| filter.adopt(filter.outline()), true),
        (|_, filter| filter.merge(Role::Live, 0, 0, &[1]).unwrap(), true),
        (|_, filter| assert_eq!(live(filter).add(&["unseen"], false, Portable).new, 1), true),
        (|node, _| [0, 1 << 20].into_iter().for_each(|it| node.journals.set_limit(it)), true),
    ];
    for (index, (event, ends)) in events.into_iter().enumerate() {
        let (mut node, mut filter) = (Node::with_limit(1 << 20), filter(100));
        let mut copy = node.copy(&mut filter);
        node.add(&mut filter, 0..10);
        event(&mut node, &mut filter);
        filter.trust(NOW).unwrap();
        assert_eq!(node.sync(&mut filter, &mut copy) == State::New, ends, "event {index}");
        node.pass(SECOND);
        assert_eq!(node.journals.bytes(), JOURNAL_COST + if ends { 0 } else { PAGE_COST });
    }
}

#[test]
fn a_dry_run_is_that_of_any_policy_that_may_cover_the_prefix() {
    let (mut node, mut filter) = (Node::with_limit(1 << 20), filter(100));
    for (document, is_dry_run) in [
        (r#"{"order:": {"gate_audit": 1}}"#, true),
        (r#"{"": {"gate_audit": 1}}"#, true),
        (r#"{"order:": {}, "order:{3}:": {"gate_audit": 1}}"#, true),
        (r#"{"order:": {"gate_audit": 0.99}, "ord": {"gate_audit": 1}}"#, false),
        (r#"{"orders": {"gate_audit": 1}, "a": {"gate_audit": 1}}"#, false),
    ] {
        node.cache.policies.reload(policy::parse(document).unwrap());
        assert_eq!(node.ask(&mut filter, None).unwrap().gate.is_dry_run, is_dry_run, "{document}");
    }
}

#[test]
fn a_cursor_is_read_back_and_no_other_text_is() {
    for copied in [None, Some(0), Some(u64::MAX)] {
        let cursor = Cursor { epoch: u64::MAX, position: u64::MAX, copied };
        assert_eq!(Cursor::parse(cursor.to_string().as_bytes()), Some(cursor));
    }
    for text in ["", "1", "1-", "-1", "1-2-", "1-2-3-4", "+1-2", "01-2", "A-2", "1-2-x", "1-2 "] {
        assert_eq!(Cursor::parse(text.as_bytes()), None, "{text:?}");
    }
}

#[test]
fn a_made_up_cursor_of_the_right_epoch_gets_a_reply_within_the_filter() {
    let (mut node, mut filter) = (Node::with_limit(10_000), filter(100));
    node.copy(&mut filter);
    node.add(&mut filter, 0..3000);
    let (epoch, bytes) = (live(&mut filter).journal_epoch().unwrap(), filter.bytes());
    let (mut rng, mut continued) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..20_000 {
        let mut number = |near: u64| match rng.random_range(0..4) {
            0 => rng.random(),
            1 => near.wrapping_sub(rng.random_range(0..3)),
            _ => rng.random_range(0..near + 100),
        };
        let copied = Some(number(bytes)).filter(|it| it % 7 > 0);
        let cursor = Cursor { epoch, position: number(3000), copied };
        let update = node.ask(&mut filter, Some(cursor)).unwrap();
        let shape = live(&mut filter).shapes().nth(update.layer).unwrap();
        assert!((update.offset + update.bits.len()) as u64 <= shape.bytes, "{cursor}");
        continued += u32::from(update.state != State::New);
    }
    assert!((1000..19_000).contains(&continued), "{continued}");
}
