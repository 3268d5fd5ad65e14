//! `--check` and `--setup`, and the same checks at the start and while it runs.

use super::config::Config;
use super::jobs::keys::{self, Which};
use super::plan::{Cache, Plan};
use super::{leader, ledger};
use crate::nodes::{Layout, Router};
use crate::report::counted;
use crate::target::Target;
use crate::text::{one_line, printable};
use anyhow::{Context, Result, bail, ensure};
use dblog::{Database, Lack, Remedy};
use redis::{Value, cmd};
use std::collections::BTreeSet;

const KEYS_NAMED: usize = 5;

/// The worst of them, if there is any, with what to do.
pub fn summary<'a>(lacks: impl Iterator<Item = &'a Lack>) -> Option<String> {
    let lack = lacks.min_by_key(|lack| (lack.relief.is_none(), lack.is_for_setup()))?;
    let advice = match lack.is_for_setup() {
        true => "Run the same command with --setup, or --check for the SQL",
        false => "Run the same command with --check for all that is lacking",
    };
    Some(format!("{}. {advice}", problem(lack)))
}

fn problem(lack: &Lack) -> String {
    let urgent = lack
        .relief
        .as_ref()
        .map(|sql| format!(". Those writes are failing now; {sql} lets them go on"));
    (lack.problem.clone() + &urgent.unwrap_or_default()).replace(char::is_control, " ")
}

/// Acts on what cannot wait. An error if no cache can be followed.
pub fn survey_to_follow(
    config: &Config,
    (redis, database): (&mut Router, &mut dyn Database),
    earlier: Option<&Plan>,
) -> Result<Plan> {
    let mut plan = Plan::survey(config, database, earlier)?;
    if relieve(&plan, database) {
        plan = Plan::survey(config, database, earlier)?;
    }
    if plan.lacks.iter().any(|lack| lack.voids_position) {
        ledger::forget(redis, &config.name)?;
    }
    match summary(plan.lacks_of(None)) {
        Some(lack) => bail!(lack),
        None => plan.with_claims(redis, true),
    }
}

/// The application's writes come before its cache. Returns whether it changed anything.
fn relieve(plan: &Plan, database: &mut dyn Database) -> bool {
    let mut has_acted = false;
    for sql in BTreeSet::from_iter(plan.lacks.iter().filter_map(|lack| lack.relief.as_ref())) {
        let (outcome, shown) = (database.execute(sql), printable(sql));
        has_acted |= outcome.is_ok();
        match outcome {
            Ok(()) => {
                eprintln!("warning: the application's writes were failing, so it has run {shown}")
            }
            Err(error) => eprintln!(
                "warning: the application's writes are failing, and it cannot run {shown}: {}",
                one_line(&error)
            ),
        }
    }
    has_acted
}

fn survey(config: &Config, target: &Target) -> Result<(Box<dyn Database>, Plan)> {
    let mut database = config.database.connect(target.timeout())?;
    let mut plan = Plan::survey(config, &mut *database, None)?;
    // Another lack of the server's would show here once more.
    if plan.lacks_of(None).all(Lack::is_for_setup) {
        plan.lacks.extend(database.try_log()?);
    }
    Ok((database, plan))
}

/// Once it has run, one cache's trouble does not keep it from starting again for the others.
pub fn ensure_ready(config: &Config, target: &Target) -> Result<()> {
    let (mut database, mut plan) = survey(config, target)?;
    if relieve(&plan, &mut *database) {
        (database, plan) = survey(config, target)?;
    }
    let mut redis = open_redis(target)?;
    if plan.lacks.iter().any(|lack| lack.voids_position) {
        leader::ensure_no_rival(config, &mut redis, &database.identity()?)?;
        ledger::forget(&mut redis, &config.name)?;
    }
    let plan = plan.with_claims(&mut redis, false)?;
    let has_run = ledger::first_record(&mut redis, &config.name)?.is_some();
    let has_work = plan.lacks_of(None).next().is_none()
        && (0..plan.caches.len()).any(|it| !plan.is_in_trouble(it));
    if let Some(lack) = summary(plan.lacks.iter()).filter(|_| !(has_run && has_work)) {
        bail!(lack);
    }
    check_redis(config, &plan, (&mut redis, &mut *database))
}

fn open_redis(target: &Target) -> Result<Router> {
    let mut redis = Router::pinned(Layout::read(target)?)?;
    redis.times()?;
    for node in redis.all() {
        let address = redis.address(node);
        let script = "#!lua flags=allow-oom\nreturn 1";
        let ran = redis.call::<Value>(node, cmd("EVAL").arg((script, 0)));
        ran.with_context(|| {
            format!("{address} must be a primary that runs the follower's scripts")
        })?;
    }
    Ok(redis)
}

fn check_redis(
    config: &Config,
    plan: &Plan,
    (redis, database): (&mut Router, &mut dyn Database),
) -> Result<()> {
    leader::ensure_no_rival(config, redis, &database.identity()?)?;
    let stored = ledger::first_record(redis, &config.name)?;
    for (index, cache) in plan.caches.iter().enumerate() {
        let is_known = stored.as_ref().is_some_and(|stored| {
            stored.caches.is_empty()
                || stored.caches.iter().any(|it| it.name == cache.settings.name())
        });
        if !is_known && !plan.is_in_trouble(index) {
            ensure_keys_are_cached(cache, (redis, database))?;
        }
    }
    Ok(())
}

/// With a text id, any string under the prefix could be a row's, and a repair would remove it.
fn ensure_keys_are_cached(
    cache: &Cache,
    connections: (&mut Router, &mut dyn Database),
) -> Result<()> {
    if cache.settings.owns_prefix
        || !cache.keys.as_ref().is_some_and(|keys| keys.id.has_free_text())
    {
        return Ok(());
    }
    let (mut count, mut named) = (0, Vec::new());
    keys::for_each_without_row(
        connections,
        (cache, Which::PlainRows),
        &|| Ok(()),
        &mut |_, keys| {
            count += keys.len();
            named.extend(keys.iter().take(KEYS_NAMED - named.len()).map(printable));
            Ok(())
        },
    )?;
    ensure!(
        count == 0,
        "under {}, a repair would remove {} that no row has, such as {}. Keep keys with --spare \
         and their beginning, or let them go with --owns-prefix; in a file, spare and owns_prefix",
        cache.name(),
        counted(count, "key"),
        named.join(", ")
    );
    Ok(())
}

/// As a script: each problem is a comment above its SQL. Two caches of one table may lack the same.
fn print<'a>(lack: &'a Lack, printed: &mut Vec<&'a String>) -> Vec<&'a String> {
    let statements = match &lack.remedy {
        Remedy::Setup(statements) => &statements[..],
        Remedy::Administer(sql) => std::slice::from_ref(sql),
        Remedy::Other => &[],
    };
    if !printed.contains(&&lack.problem) {
        println!("-- {}", problem(lack));
    }
    let new = Vec::from_iter(statements.iter().filter(|sql| !printed.contains(sql)));
    for sql in &new {
        let escape = |it: char| {
            if it.is_control() && it != '\n' { it.escape_debug().to_string() } else { it.into() }
        };
        println!("{};", String::from_iter(sql.chars().map(escape)));
    }
    printed.extend(new.iter().copied().chain([&lack.problem]));
    new
}

pub fn check(config: &Config, target: &Target) -> Result<()> {
    let ((mut database, plan), mut printed) = (survey(config, target)?, Vec::new());
    plan.lacks.iter().for_each(|lack| drop(print(lack, &mut printed)));
    ensure!(plan.lacks.is_empty(), "the database is not ready: see above");
    let mut redis = open_redis(target)?;
    let plan = plan.with_claims(&mut redis, false)?;
    plan.lacks.first().map_or(Ok(()), |lack| bail!(problem(lack)))?;
    check_redis(config, &plan, (&mut redis, &mut *database))?;
    for table in plan.caches.iter().filter(|it| !it.filters.is_empty()).flat_map(|it| &it.tables) {
        if table.index_to_walk().is_none() {
            println!(
                "-- {} has no index on its id, so the inspector will pass it over.",
                printable(table.to_string())
            );
        }
    }
    println!("-- The database and Redis are ready.");
    Ok(())
}

/// It makes nothing while anything else is lacking: a slot that nobody reads fills the disk.
pub fn create(config: &Config, target: &Target) -> Result<()> {
    let ((mut database, plan), mut printed) = (survey(config, target)?, Vec::new());
    let (ours, others): (Vec<_>, Vec<_>) = plan.lacks.iter().partition(|lack| lack.is_for_setup());
    others.iter().for_each(|lack| drop(print(lack, &mut printed)));
    ensure!(
        others.is_empty(),
        "nothing was created: what is above is for an administrator to do first"
    );
    for lack in ours {
        let done = print(lack, &mut printed).into_iter().try_for_each(|sql| database.execute(sql));
        done.context("the last statement above failed; it is safe to run --setup again")?;
    }
    println!("-- The database is ready.");
    Ok(())
}
