//! The module's commands. Nothing here calls a loader or keeps an answer.

mod answer;
mod ask;
mod barrier;
mod clear;
mod followed;
mod gate;
mod hold;
mod keys;
mod lease;
mod lock;
mod rebuild;
mod row;
mod sync;
mod table;
mod tags;
mod throttle;
mod writes;

pub use keys::shard_of;
pub use lock::Lock;
pub use rebuild::{FilterSize, Rebuild};
pub use row::Tagged;
pub use tags::TagOptions;
pub use throttle::Throttle;

pub(crate) use answer::Answer;
pub(crate) use ask::Question;
pub(crate) use barrier::{NO_PROOF, Passage, Proof, await_feed};
pub(crate) use followed::Followed;
pub(crate) use keys::KeySpace;
pub(crate) use lease::{Lease, random_token};
pub(crate) use row::Row;
pub(crate) use sync::{Feed, SyncReply};
pub(crate) use table::{Table, Times};
pub(crate) use writes::Change;
