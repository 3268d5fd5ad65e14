//! Invalidates tags. A tag belongs to no slot, so every primary must hear of it.

use super::args::{Args, verb};
use crate::nodes::Router;
use crate::report::{Report, counted};
use crate::text::{one_line, printable};
use anyhow::Result;
use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
pub struct Invalidated {
    dry_run: bool,
    tags: Vec<String>,
    nodes: Vec<Node>,
}

#[derive(Serialize)]
struct Node {
    node: String,
    error: Option<String>,
}

pub fn invalidate(router: &mut Router, args: &Args) -> Result<Invalidated> {
    let tags: Vec<Vec<u8>> =
        args.tag.iter().map(|tag| args.row.bytes(tag)).collect::<Result<_>>()?;
    let mut nodes: Vec<Node> = Vec::new();
    // Nothing redirects the command, so look again for a primary that a failover has made since.
    loop {
        let mut primaries = router.find_primaries()?;
        primaries.retain(|it| nodes.iter().all(|done| done.node != router.address(*it)));
        if primaries.is_empty() {
            let tags = tags.iter().map(printable).collect();
            return Ok(Invalidated { dry_run: args.dry_run, tags, nodes });
        }
        for primary in primaries {
            let error = send(router, primary, &tags, args).err().map(|error| one_line(&error));
            nodes.push(Node { node: router.address(primary), error });
        }
    }
}

fn send(router: &mut Router, primary: usize, tags: &[Vec<u8>], args: &Args) -> Result<()> {
    let connection = router.connection(primary)?;
    for tag in tags.iter().filter(|_| !args.dry_run) {
        connection.call::<()>(&args.tag_invalidation(tag))?;
    }
    Ok(())
}

impl Report for Invalidated {
    fn failure(&self) -> Option<String> {
        let failed = self.nodes.iter().filter(|node| node.error.is_some()).count();
        let nodes = counted(failed, "node");
        (failed > 0).then(|| format!("{nodes} may still serve the tagged values: run this again"))
    }
}

impl fmt::Display for Invalidated {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Node { node, error } in &self.nodes {
            match error {
                Some(error) => writeln!(out, "{node}: failed: {error}")?,
                None => writeln!(out, "{node}: {} {}", verb(self.dry_run), self.tags.join(", "))?,
            }
        }
        Ok(())
    }
}
