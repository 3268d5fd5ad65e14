//! An application under load, the record of all that it saw, and a checker of that record.

mod actors;
mod checker;
mod client;
pub mod crowd;
pub mod faults;
mod history;
pub mod replicas;
mod run;
pub mod table;
mod timeline;

pub use checker::{Promise, check};
pub use client::Topology;
pub use history::Effect;
pub use run::{Run, Setup, seed};
