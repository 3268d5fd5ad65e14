//! Finding the servers, and talking to them: to one, to all, or to the one that has a key.

pub mod cluster;
pub mod condition;
mod connection;
mod layout;
mod members;
mod neighbours;
mod placement;
mod reconnecting;
mod reply;
mod router;
mod settings;
mod version;

pub use cluster::Role;
pub use connection::Connection;
pub use layout::{Directory, Layout, SLOTS, slot_of};
pub use members::{Member, Nodes, at_once};
pub use neighbours::replicas_from_sentinel;
pub use placement::Placement;
pub use reconnecting::Reconnecting;
pub use reply::{Fields, Info, accepted, field, is_refusal};
pub use router::{Keyed, Router, keyed};
pub use settings::SettingsArgs;
pub use version::OldModule;
