//! `follow`: turns a database's change log into invalidations, filter adds and marks.
//!
//! The work is done in sessions. Any failure, of Redis or of the database, ends the session, and the
//! next one starts from what Redis still has of the position. So there is one way to recover.

mod access;
mod caches;
mod config;
mod context;
pub mod decisions;
mod effects;
mod feed;
mod filters;
mod follower;
mod heartbeat;
mod inspector;
mod jobs;
mod leader;
pub mod ledger;
mod migration;
mod plan;
mod readiness;
mod removal;
mod rounds;
mod session;
mod setup;
pub mod status;
mod upkeep;

use crate::interrupts;
use crate::nodes::Directory;
use crate::target::Target;
use crate::text::one_line;
use anyhow::{Result, ensure};
use config::{Config, SimpleArgs};
use follower::Follower;
use status::Status;
use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// postgres://USER@HOST/DATABASE, mysql://USER@HOST/DATABASE, or a TOML file.
    /// PGPASSWORD or MYSQL_PWD may hold the password
    #[arg(value_name = "URL|FILE")]
    source: String,
    #[command(flatten)]
    simple: SimpleArgs,
    /// Change nothing; print the SQL that the database lacks, and exit 1 if it lacks any
    #[arg(long, group = "mode")]
    check: bool,
    /// Create what the database lacks, and exit
    #[arg(long, group = "mode")]
    setup: bool,
    /// Drop what --setup made, the follower's position and its filters, and exit
    #[arg(long, group = "mode")]
    remove: bool,
    /// Serve /metrics and /health on this address, such as 127.0.0.1:9737
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
}

pub fn run(target: Target, args: &Args) -> Result<()> {
    limit_driver_buffers()?;
    let mut config = if args.source.contains("://") {
        Config::simple(&args.source, &args.simple)?
    } else {
        ensure!(args.simple == SimpleArgs::default(), "with a file, --table and the like go in it");
        Config::read(&args.source)?
    };
    if args.check {
        setup::check(&mut config, &target)
    } else if args.setup {
        setup::create(&config, &target)
    } else if args.remove {
        removal::run(&config, &target)
    } else {
        readiness::ensure_ready(&mut config, &target)?;
        let status = Arc::new(Status::new(&config));
        if let Some(address) = &args.listen {
            status::serve(Arc::clone(&status), address)?;
        }
        follow(&Follower {
            config,
            target,
            status,
            passes: Default::default(),
            is_stopping: interrupts::catch()?,
        });
        Ok(())
    }
}

/// MySQL's driver keeps up to 128 buffers, each as large as the widest row that it has held. Only
/// the environment changes that, and the safe way to change one's own is to start again.
fn limit_driver_buffers() -> Result<()> {
    const VARIABLE: &str = "MYSQL_ASYNC_BUFFER_POOL_CAP";
    if env::var_os(VARIABLE).is_some() {
        return Ok(());
    }
    let mut again = Command::new(env::current_exe()?);
    Err(again.args(env::args_os().skip(1)).env(VARIABLE, "4").exec().into())
}

fn follow(follower: &Follower) {
    let mut directory = Directory::new(follower.target.clone());
    let (mut retry, mut reported) = (FIRST_RETRY, String::new());
    while !follower.is_stopping() {
        let beats = follower.status.beats();
        let Err(error) = session::run(follower, &mut directory) else { break };
        if follower.status.beats() > beats {
            (retry, reported) = (FIRST_RETRY, String::new());
        }
        follower.status.failed();
        let error = one_line(&error);
        if error != reported {
            eprintln!("warning: {error}; trying again");
            reported = error;
        }
        follower.pause(retry);
        retry = LONGEST_RETRY.min(retry * 2);
    }
    eprintln!("stopped");
}
