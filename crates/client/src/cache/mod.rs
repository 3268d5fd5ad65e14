//! The top layer: the types that an application holds, and their background work.

mod builder;
mod guard;
mod handle;
mod keeper;
mod options;
mod retry;
mod writes;

pub use builder::GuardBuilder;
pub use guard::Guard;
pub use handle::Cache;
pub use options::CacheBuilder;
