//! `policy`: checks a file of policies, compares it with every node, or sets it on them.

mod apply;
mod check;
mod diff;
mod document;

pub use document::{Document, SETTING};

use crate::nodes::{Nodes, SettingsArgs};
use crate::report::Output;
use crate::target::Target;
use anyhow::{Result, anyhow};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Read the file as the module would, with no server
    Check(Source),
    /// Name each node and field that differs from the file; exit 1 if any does
    Diff(Source),
    /// Set the file's policies on every primary and replica
    Apply {
        #[command(flatten)]
        source: Source,
        /// Also run CONFIG REWRITE on each node, so that they outlive a restart
        #[arg(long)]
        rewrite: bool,
    },
}

#[derive(clap::Args)]
struct Source {
    /// A JSON object from key prefix to policy, or - for standard input
    file: PathBuf,
}

pub fn run(target: &Target, args: &Args) -> Result<()> {
    let Args { action, settings, output } = args;
    match action {
        Action::Check(source) => output.print(&check::check(&source.file)),
        Action::Diff(source) => {
            let wanted = Document::read(&source.file)?;
            output.print(&diff::diff(Nodes::find(target)?, &wanted, settings))
        }
        Action::Apply { source, rewrite } => {
            let unchanged = |error| anyhow!("{error:#}. No node was changed.");
            let wanted = Document::read(&source.file).map_err(unchanged)?;
            let nodes = Nodes::find(target).map_err(unchanged)?;
            output.print(&apply::apply(nodes, &wanted, settings, *rewrite))
        }
    }
}
