//! `--check` and `--setup`.

use super::config::Config;
use super::plan::Plan;
use super::readiness;
use crate::target::Target;
use crate::text::printable;
use anyhow::{Context, Result, bail, ensure};
use dblog::{Database, Lack, Listed, Remedy};

/// As a script: each problem is a comment above its SQL. Two caches of one table may lack the same.
fn print<'a>(lack: &'a Lack, printed: &mut Vec<&'a String>) -> Vec<&'a String> {
    let statements = match &lack.remedy {
        Remedy::Setup(statements) => &statements[..],
        Remedy::Administer(sql) => std::slice::from_ref(sql),
        Remedy::Other => &[],
    };
    if !printed.contains(&&lack.problem) {
        println!("-- {}", lack.problem.replace(char::is_control, " "));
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

fn survey(config: &Config, target: &Target) -> Result<(Box<dyn Database>, Plan)> {
    let mut database = config.database.connect(target.timeout())?;
    let mut plan = Plan::survey(config, &mut *database, None)?;
    readiness::try_log(&mut plan, &mut *database)?;
    Ok((database, plan))
}

pub fn check(config: &mut Config, target: &Target) -> Result<()> {
    let (mut database, plan) = survey(config, target)?;
    let (mut printed, failing) = (Vec::new(), plan.listed.iter().filter(|it| it.fails_writes));
    let lacks = Vec::from_iter(failing.map(Listed::as_lack).chain(plan.lacks));
    lacks.iter().for_each(|lack| drop(print(lack, &mut printed)));
    ensure!(lacks.is_empty(), "the database is not ready: see above");
    let mut redis = readiness::open_redis(config, target)?;
    let plan = Plan::survey(config, &mut *database, None)?.with_claims(&mut redis, false)?;
    plan.lacks.first().map_or(Ok(()), |lack| bail!(printable(&lack.problem)))?;
    readiness::check_redis(config, &plan, (&mut redis, &mut *database))?;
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
    let (mut database, plan) = survey(config, target)?;
    let unfollowed =
        Vec::from_iter(plan.listed.iter().filter(|it| !it.is_followed).map(Listed::as_lack));
    let mut printed = Vec::new();
    let (ours, others): (Vec<_>, Vec<_>) = plan.lacks.iter().partition(|lack| lack.is_for_setup());
    others.iter().for_each(|lack| drop(print(lack, &mut printed)));
    ensure!(
        others.is_empty(),
        "nothing was created: what is above is for an administrator to do first"
    );
    for lack in unfollowed.iter().chain(ours) {
        let done = print(lack, &mut printed).into_iter().try_for_each(|sql| database.execute(sql));
        done.context("the last statement above failed; it is safe to run --setup again")?;
    }
    println!("-- The database is ready.");
    Ok(())
}
