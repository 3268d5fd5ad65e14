//! `policy apply`. A node that fails holds up no other: in an incident, some node is often down.

use super::diff::differences;
use super::document::{Difference, Document, SETTING};
use crate::nodes::{Connection, Member, Nodes, SettingsArgs, at_once};
use crate::report::{Report, counted};
use crate::text::one_line;
use serde::Serialize;
use std::fmt;

const NOT_REWRITTEN: &str = "pass --rewrite, or put them in its configuration file";
const NO_FILE: &str = "it has no configuration file, so put them on its command line";

#[derive(Serialize)]
pub struct Applied {
    nodes: Vec<Node>,
    /// Why there may be more nodes.
    gaps: Vec<String>,
    #[serde(skip)]
    was_to_rewrite: bool,
}

#[derive(Serialize)]
struct Node {
    node: String,
    role: &'static str,
    has: Has,
    /// How its policies differed from the file's beforehand, if they could be read.
    differences: Option<Vec<Difference>>,
    /// They are in its configuration file.
    saved: bool,
    why_not_saved: Option<String>,
    error: Option<String>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Has {
    New,
    Old,
    /// The connection was lost while they were being set.
    Unknown,
}

pub fn apply(
    mut nodes: Nodes,
    wanted: &Document,
    settings: &SettingsArgs,
    rewrite: bool,
) -> Applied {
    let set = |member: &mut Member| {
        let mut node = Node {
            node: member.address.clone(),
            role: member.role(),
            has: Has::Old,
            differences: None,
            saved: false,
            why_not_saved: None,
            error: None,
        };
        // Policies that cannot be read can still be replaced.
        match differences(member, wanted, settings) {
            Ok(differences) => node.differences = Some(differences),
            Err(why) => node.error = Some(why),
        }
        let connection = member
            .connection
            .as_mut()
            .ok()
            .filter(|it| it.ensure_module().is_ok() && !it.is_lost());
        let Some(connection) = connection else { return node };
        node.error =
            settings.set(connection, SETTING, &wanted.text).err().map(|error| one_line(&error));
        if node.error.is_none() {
            node.has = Has::New;
            node.why_not_saved = save(connection, settings, rewrite).err();
            node.saved = node.why_not_saved.is_none();
        } else if connection.is_lost() {
            node.has = Has::Unknown;
        }
        node
    };
    Applied { nodes: at_once(&mut nodes.members, set), gaps: nodes.gaps, was_to_rewrite: rewrite }
}

/// Only on request: CONFIG REWRITE saves every other setting too, in a file that a tool may own.
fn save(connection: &mut Connection, settings: &SettingsArgs, rewrite: bool) -> Result<(), String> {
    if connection.info(&["server"]).is_ok_and(|info| info.text("config_file").is_empty()) {
        Err(NO_FILE.to_owned())
    } else if rewrite {
        settings
            .rewrite(connection)
            .map_err(|error| format!("CONFIG REWRITE failed: {}", one_line(&error)))
    } else {
        Err(NOT_REWRITTEN.to_owned())
    }
}

impl Report for Applied {
    fn failure(&self) -> Option<String> {
        let count = |is_it: fn(&Node) -> bool| self.nodes.iter().filter(|it| is_it(it)).count();
        let (set, saved) = (count(|node| node.has == Has::New), count(|node| node.saved));
        let all = counted(self.nodes.len(), "node");
        if set < self.nodes.len() {
            Some(format!("the policies are set on {set} of {all}: mend the rest, and apply again"))
        } else if self.was_to_rewrite && saved < set {
            Some(format!("the policies are set, but saved on {saved} of {all}"))
        } else {
            self.gaps.first().cloned()
        }
    }
}

impl fmt::Display for Applied {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for it in &self.nodes {
            let (node, role, error) = (&it.node, it.role, it.error.as_deref().unwrap_or_default());
            write!(out, "{node} ({role}): ")?;
            match (&it.has, &it.why_not_saved) {
                (Has::New, None) => writeln!(out, "set, and saved for a restart")?,
                (Has::New, Some(why)) => writeln!(out, "set, but not saved for a restart: {why}")?,
                (Has::Old, _) => writeln!(out, "not set, so it keeps what it had: {error}")?,
                (Has::Unknown, _) => {
                    writeln!(out, "may have the old policies or the new: {error}")?
                }
            }
            for difference in it.differences.iter().flatten() {
                match it.has {
                    Has::New => writeln!(out, "  {}", difference.as_change())?,
                    _ => writeln!(out, "  {}", difference.describe("in the file"))?,
                }
            }
        }
        Ok(())
    }
}
