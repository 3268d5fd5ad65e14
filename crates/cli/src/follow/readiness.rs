//! What must hold before it follows: at the start, and again at each survey while it runs.

use super::config::{Config, IdShape};
use super::jobs::keys::{self, Which};
use super::plan::{Cache, Plan};
use super::{leader, ledger};
use crate::nodes::{Layout, Router};
use crate::report::counted;
use crate::target::Target;
use crate::text::{one_line, printable};
use anyhow::{Context, Result, bail, ensure};
use dblog::{Database, Lack};
use redis::{Value, cmd};

const KEYS_NAMED: usize = 5;

/// The worst of them, if there is any, with what to do.
pub fn summary<'a>(lacks: impl Iterator<Item = &'a Lack>) -> Option<String> {
    let lack = lacks.min_by_key(|lack| lack.is_for_setup())?;
    let advice = match lack.is_for_setup() {
        true => "Run the same command with --setup, or --check for the SQL",
        false => "Run the same command with --check for all that is lacking",
    };
    Some(format!("{}. {advice}", lack.problem.replace(char::is_control, " ")))
}

/// The application's writes come before its cache, so a table whose writes fail is first
/// unpublished. That does not need Redis.
pub fn survey(
    config: &Config,
    database: &mut dyn Database,
    earlier: Option<&Plan>,
) -> Result<Plan> {
    let (plan, mut has_acted) = (Plan::survey(config, database, earlier)?, false);
    for listed in plan.listed.iter().filter(|listed| listed.fails_writes) {
        let (table, sql) = (printable(&listed.table), printable(&listed.unlist));
        match database.execute(&listed.unlist) {
            Ok(()) => {
                eprintln!("warning: writes to {table} were failing, so it has run {sql}");
                has_acted = true;
            }
            Err(error) => eprintln!(
                "warning: writes to {table} are failing, and it cannot run {sql}: {}",
                one_line(&error)
            ),
        }
    }
    if has_acted { Plan::survey(config, database, earlier) } else { Ok(plan) }
}

/// An error if no cache can be followed.
pub fn accept(config: &Config, plan: Plan, redis: &mut Router) -> Result<Plan> {
    if plan.lacks.iter().any(|lack| lack.voids_position) {
        ledger::forget(redis, &config.name)?;
    }
    match summary(plan.lacks_of(None)) {
        Some(lack) => bail!(lack),
        None => plan.with_claims(redis, true),
    }
}

/// Adds what keeps the log from being read. Another lack of the server's would show there once more.
pub fn try_log(plan: &mut Plan, database: &mut dyn Database) -> Result<()> {
    if plan.lacks_of(None).all(Lack::is_for_setup) {
        plan.lacks.extend(database.try_log()?);
    }
    Ok(())
}

/// Once it has run, one cache's trouble does not keep it from starting again for the others.
pub fn ensure_ready(config: &mut Config, target: &Target) -> Result<()> {
    let mut database = config.database.connect(target.timeout())?;
    let redis = open_redis(config, target);
    let plan = survey(config, &mut *database, None);
    let mut redis = redis?;
    let mut plan = plan?.with_claims(&mut redis, false)?;
    try_log(&mut plan, &mut *database)?;
    if plan.lacks.iter().any(|lack| lack.voids_position) {
        leader::ensure_no_rival(config, &mut redis, &database.identity()?)?;
        ledger::forget(&mut redis, &config.name)?;
    }
    let has_run = ledger::first_record(&mut redis, &config.name)?.is_some();
    let has_work = plan.lacks_of(None).next().is_none()
        && (0..plan.caches.len()).any(|it| !plan.is_in_trouble(it));
    if let Some(lack) = summary(plan.lacks.iter()).filter(|_| !(has_run && has_work)) {
        bail!(lack);
    }
    check_redis(config, &plan, (&mut redis, &mut *database))
}

/// Also fills in which column each default id has been so far.
pub fn open_redis(config: &mut Config, target: &Target) -> Result<Router> {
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
    let stored = ledger::first_record(&mut redis, &config.name)?;
    for cache in config.caches.iter_mut().filter(|cache| cache.id.is_none()) {
        cache.id_column =
            stored.as_ref().and_then(|stored| stored.named(&cache.name())?.id_column.clone());
    }
    Ok(redis)
}

/// Also fills in what each cache's ids are now, so that a later change to that is noticed.
pub fn check_redis(
    config: &mut Config,
    plan: &Plan,
    (redis, database): (&mut Router, &mut dyn Database),
) -> Result<()> {
    leader::ensure_no_rival(config, redis, &database.identity()?)?;
    let stored = ledger::first_record(redis, &config.name)?;
    for (index, (cache, settings)) in plan.caches.iter().zip(&mut config.caches).enumerate() {
        let had_text_ids = stored.as_ref().is_some_and(|stored| {
            stored.named(&settings.name()).map_or(stored.caches.is_empty(), |it| it.has_text_ids)
        });
        let id = cache.keys.as_ref().map(|keys| &keys.id);
        let is_text = id.map_or(had_text_ids, |id| id.has_free_text());
        let needs_check = is_text && !had_text_ids && !settings.owns_prefix;
        settings.id_shape = Some(match needs_check && plan.is_in_trouble(index) {
            true => IdShape { pattern: None, is_text: false },
            false => IdShape { pattern: id.map(|id| id.pattern().to_owned()), is_text },
        });
        if needs_check && !plan.is_in_trouble(index) {
            ensure_keys_are_cached(cache, (redis, database))?;
        }
        if let (None, None, Some(table)) = (&settings.id, &settings.id_column, cache.tables.first())
        {
            settings.id_column = table.primary_key().first().filter(|_| id.is_some()).cloned();
        }
    }
    Ok(())
}

/// With a text id, any string under the prefix could be a row's, and a repair would remove it.
fn ensure_keys_are_cached(
    cache: &Cache,
    connections: (&mut Router, &mut dyn Database),
) -> Result<()> {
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
