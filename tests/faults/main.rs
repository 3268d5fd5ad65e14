//! The promises under faults, on real processes. `SEED` varies the runs.

mod rig;

mod atomic_migration;
mod clients;
mod cluster;
mod keyspace;
mod lost_writes;
mod manual;
mod memory;
mod planted;
mod restarts;
mod resync;
mod sentinel;
mod soak;
mod tags;
mod upgrade;
