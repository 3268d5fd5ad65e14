//! Arguments, separated by spaces, go to every parser. What it accepts must be within the documented
//! bounds and safe to use; what it refuses must get an error that fits on one line.

#![no_main]

use guard_engine::FOREVER;
use guard_engine::duration::{HOUR, LONGEST, MINUTE};
use guard_engine::filter::Recipe;
use guard_engine::token::Token;
use guard_engine::ttl::Jitter;
use guard_engine::window::Window;
use rand::SeedableRng;
use rand::rngs::StdRng;
use redis_guard::commands::{builds, feeds, filters, locks, read, tags, throttle, write};
use std::fmt::Display;

fn accepted<T>(parsed: Result<T, impl Display>) -> Option<T> {
    let check = |error: String| {
        assert!(error.starts_with("ERR ") && error.len() < 1000, "{error}");
        assert!(!error.contains(['\r', '\n', '\0']), "{error:?}");
    };
    parsed.map_err(|error| check(error.to_string())).ok()
}

fn check_recipe(recipe: Recipe) {
    let shape = recipe.first_layer();
    assert!(shape.suits(recipe.layout), "{recipe:?} gives {shape:?}, which no dump may hold");
}

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let args: &[&[u8]] = &line.split(|byte| *byte == b' ').collect::<Vec<_>>();
    if let Some((_, read)) = accepted(read::parse_get(args)) {
        assert!(read.wait <= MINUTE && read.lease.is_none_or(|it| (1..=HOUR).contains(&it)));
    }
    for fill in [write::parse_set_jitter(args), write::parse_set_null(args)] {
        let Some((_, fill)) = accepted(fill) else { continue };
        assert!(fill.tag_hashes.len() <= 256 * 8);
        let text = fill.token.unwrap_or_default();
        assert!(Token::parse(text).is_none_or(|token| token.text() == text));
    }
    if let Some((_, ttl, jitter)) = accepted(write::parse_expire_jitter(args)) {
        let jitter = jitter.unwrap_or(Jitter::DEFAULT);
        let life = jitter.spread(ttl, &mut StdRng::seed_from_u64(0));
        assert!(ttl > 0 && (ttl..=2 * LONGEST).contains(&life));
        assert_eq!(Jitter::parse(jitter.to_string().as_bytes()), Ok(jitter));
    }
    if let Some(call) = accepted(write::parse_invalidate(args)) {
        assert!(call.invalidation.soft.max(call.invalidation.settle) <= LONGEST);
    }
    if let Some((tag, invalidation)) = accepted(tags::parse_invalidate_tag(args)) {
        assert!(tag.len() <= 1024 && invalidation.soft.max(invalidation.settle) <= LONGEST);
    }
    if let Some((_, lock)) = accepted(locks::parse_lock(args)) {
        assert!((1..=LONGEST).contains(&lock.length) && lock.wait <= MINUTE);
    }
    if let Some((_, recipe, _)) = accepted(builds::parse_reserve(args)) {
        check_recipe(recipe);
    }
    if let Some((_, claim, _)) = accepted(builds::parse_claim(args)) {
        check_recipe(claim.recipe);
        assert!((1..=LONGEST).contains(&claim.every));
    }
    if let Some((_, mark)) = accepted(filters::parse_mark(args)) {
        assert!(mark.time <= FOREVER && (1..=LONGEST).contains(&mark.trust));
    }
    if let Some((_, report)) = accepted(feeds::parse_report(args)) {
        assert!(report.mark.is_none_or(|(time, trust)| time <= FOREVER && trust <= LONGEST));
    }
    if let Some(call) = accepted(throttle::parse_throttle(args)) {
        let verdict = Window::default().take(LONGEST, call.limit, call.span, call.cost);
        assert_eq!(verdict.allowed, call.limit > 0 && call.cost <= call.limit);
    }
});
