//! `policy diff`.

use super::document::{Difference, Document};
use crate::nodes::{Member, Nodes, SettingsArgs, at_once};
use crate::report::{Report, counted};
use crate::text::one_line;
use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
pub struct Compared {
    nodes: Vec<Node>,
    /// Why there may be more nodes.
    gaps: Vec<String>,
}

#[derive(Serialize)]
struct Node {
    node: String,
    role: &'static str,
    differences: Vec<Difference>,
    error: Option<String>,
}

pub fn diff(mut nodes: Nodes, wanted: &Document, settings: &SettingsArgs) -> Compared {
    let compare = |member: &mut Member| {
        let (differences, error) = match differences(member, wanted, settings) {
            Ok(differences) => (differences, None),
            Err(why) => (Vec::new(), Some(why)),
        };
        Node { node: member.address.clone(), role: member.role(), differences, error }
    };
    Compared { nodes: at_once(&mut nodes.members, compare), gaps: nodes.gaps }
}

/// Or why they cannot be known.
pub fn differences(
    member: &mut Member,
    wanted: &Document,
    settings: &SettingsArgs,
) -> Result<Vec<Difference>, String> {
    let connection = member.connection.as_mut().map_err(|why| why.clone())?;
    let found = Document::of_node(connection, settings).map_err(|error| one_line(&error))?;
    Ok(found.differences(wanted))
}

impl Report for Compared {
    fn failure(&self) -> Option<String> {
        let is_same = |node: &&Node| node.differences.is_empty() && node.error.is_none();
        let (same, all) = (self.nodes.iter().filter(is_same).count(), self.nodes.len());
        let summary = format!("the file matches {same} of {}", counted(all, "node"));
        (same < all).then_some(summary).or_else(|| self.gaps.first().cloned())
    }
}

impl fmt::Display for Compared {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Node { node, role, differences, error } in &self.nodes {
            match error {
                Some(error) => writeln!(out, "{node} ({role}): unknown: {error}")?,
                None if differences.is_empty() => writeln!(out, "{node} ({role}): same")?,
                None => writeln!(out, "{node} ({role}): differs")?,
            }
            for difference in differences {
                writeln!(out, "  {}", difference.describe("in the file"))?;
            }
        }
        Ok(())
    }
}
