//! `invalidate`: drops cached values by key, tag or prefix, on every node that can be reached.

mod args;
mod contents;
mod keys;
mod prefix;
mod tags;

pub use args::Args;

use crate::nodes::Router;
use crate::target::Target;
use anyhow::Result;

pub fn run(target: &Target, args: &Args) -> Result<()> {
    let mut router = Router::to_primary(target)?;
    router.ensure_on_primary()?;
    if let Some(prefix) = &args.prefix {
        args.output.print(&prefix::invalidate(&mut router, &args.row.bytes(prefix)?, args)?)
    } else if args.tag.is_empty() {
        args.output.print(&keys::invalidate(&mut router, args)?)
    } else {
        args.output.print(&tags::invalidate(&mut router, args)?)
    }
}
