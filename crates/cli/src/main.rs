//! The `redis-guard` command.

mod doctor;
mod explain;
mod feed_info;
mod filter_info;
mod follow;
mod interrupts;
mod invalidate;
mod keyspace;
mod load;
mod nodes;
mod policy;
mod report;
mod row;
mod serve;
mod shards;
mod shell;
mod target;
mod text;
mod top;
mod trust;
mod watch;

use clap::{CommandFactory, Parser, Subcommand};
use std::process::ExitCode;
use target::{Target, TargetArgs};

/// Feeds the redis-guard module's filters, shows what it is doing, and puts things right.
#[derive(Parser)]
#[command(name = "redis-guard", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Build a filter from a table or a list of ids, then turn its gate on
    Load(load::Args),
    /// Turn an inherited filter's gate on, if you know that it has lost no id
    Trust(trust::Args),
    /// Keep keys and filters current from a database's change log
    Follow(follow::Args),
    /// Watch outcomes, defence levels and hot keys in the terminal
    Top(top::Args),
    /// Serve Prometheus metrics and a live dashboard
    Serve(serve::Args),
    /// Say why a key is answered as it is, and what to do about it
    Explain(explain::Args),
    /// Drop cached values by key, tag or prefix
    Invalidate(invalidate::Args),
    /// Check a file of policies, compare it with every node, or set it on them
    Policy(policy::Args),
    /// Check every node, filter and follower, and say how to fix what is wrong
    Doctor(doctor::Args),
    /// Print the script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    // The database drivers link a second provider, and rustls will not choose.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let cli = Cli::parse();
    let outcome = Target::new(cli.target).and_then(|target| match cli.command {
        Command::Load(args) => load::run(&target, &args),
        Command::Trust(args) => trust::run(&target, &args),
        Command::Follow(args) => follow::run(target, &args),
        Command::Top(args) => top::run(target, &args),
        Command::Serve(args) => serve::run(target, &args),
        Command::Explain(args) => explain::run(&target, &args),
        Command::Invalidate(args) => invalidate::run(&target, &args),
        Command::Policy(args) => policy::run(&target, &args),
        Command::Doctor(args) => doctor::run(&target, &args),
        Command::Completions { shell } => shell::print_completions(shell, Cli::command()),
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("redis-guard: {}", text::one_line(&error));
            ExitCode::FAILURE
        }
    }
}
