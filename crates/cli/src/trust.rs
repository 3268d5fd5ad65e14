//! `trust`: GUARD.BFTRUST on every shard of a filter. One that refuses holds up no other.

use crate::nodes::{Router, keyed};
use crate::report::{Output, Report, counted};
use crate::shards::Shards;
use crate::target::Target;
use crate::text::{one_line, printable};
use anyhow::{Result, bail};
use clap::value_parser;
use redis::Value;
use serde::Serialize;
use std::fmt;

#[derive(clap::Args)]
pub struct Args {
    /// The filter's name. If it has lost an id after all, that row is ABSENT until a rebuild
    filter: String,
    /// The filter's number of shards
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=16_384))]
    shards: Option<u16>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Trusted {
    filter: String,
    shards: Vec<Shard>,
}

#[derive(Serialize)]
struct Shard {
    key: String,
    /// None if it is gating.
    error: Option<String>,
}

pub fn run(target: &Target, args: &Args) -> Result<()> {
    let keys = Shards::new(&args.filter, args.shards)?.keys();
    let mut router = Router::to_primary(target)?;
    router.ensure_on_primary()?;
    let shard = |key: &String| Shard {
        key: printable(key),
        error: trust(&mut router, key).err().map(|error| one_line(&error)),
    };
    let shards = keys.iter().map(shard).collect();
    args.output.print(&Trusted { filter: printable(&args.filter), shards })
}

fn trust(router: &mut Router, key: &str) -> Result<()> {
    let Value::ServerError(error) = router.ask(&keyed("GUARD.BFTRUST", key.as_bytes()))?.0 else {
        return Ok(());
    };
    match (error.code(), error.details().unwrap_or_default()) {
        ("ERR", why @ "no such filter") => bail!("{why}; check its name and --shards"),
        ("ERR", why) => bail!("{why}"),
        (code, why) => bail!("{code} {why}"),
    }
}

impl Trusted {
    fn gating(&self) -> usize {
        self.shards.iter().filter(|shard| shard.error.is_none()).count()
    }
}

impl Report for Trusted {
    fn failure(&self) -> Option<String> {
        let (filter, all) = (&self.filter, self.shards.len());
        match self.gating() {
            gating if gating == all => None,
            0 => Some(format!("{filter} was not turned on")),
            gating => Some(format!("{filter} is gating in {gating} of {}", counted(all, "shard"))),
        }
    }
}

impl fmt::Display for Trusted {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.gating() == self.shards.len() {
            return writeln!(out, "{} is gating", self.filter);
        }
        let mut refused = self.shards.iter().filter_map(|it| Some((&it.key, it.error.as_ref()?)));
        refused.try_for_each(|(key, error)| writeln!(out, "{key}: {error}"))
    }
}
