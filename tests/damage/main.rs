//! Bad input and old files: an error or a sound key, never a crash. `SEED` varies the input.

mod arguments;
mod dumps;
mod fixtures;
mod mutation;
mod old_server;
mod records;
mod soundness;
mod specimens;
