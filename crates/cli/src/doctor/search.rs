//! A scan of one primary that gives up in time: a keyspace can take minutes.

use super::finding::Findings;
use crate::nodes::Connection;
use crate::text::one_line;
use anyhow::{Result, ensure};
use redis::cmd;
use std::time::{Duration, Instant};

const KEYS_A_STEP: usize = 2000;

pub struct Search<'a> {
    /// Such as `filter`, which is also the flag that names one.
    pub what: &'a str,
    /// SCAN's `TYPE` or `MATCH`.
    pub option: (&'a str, &'a str),
    pub time: Duration,
}

impl Search<'_> {
    /// `take` gets each page of keys, and says whether to go on. False if the scan was cut short.
    pub fn run(
        &self,
        connection: &mut Connection,
        found: &mut Findings,
        mut take: impl FnMut(&mut Connection, Vec<Vec<u8>>) -> Result<bool>,
    ) -> bool {
        let (started, mut cursor) = (Instant::now(), 0_u64);
        let mut scan = || loop {
            let keys;
            (cursor, keys) = connection
                .call(cmd("SCAN").arg((cursor, "COUNT", KEYS_A_STEP)).arg(self.option))?;
            if !take(connection, keys)? || cursor == 0 {
                return Ok(());
            }
            ensure!(started.elapsed() < self.time, "it ran out of time");
        };
        let Err(error) = scan() else { return true };
        let what = self.what;
        found.warn(
            "unchecked",
            format!("The scan for {what}s did not finish: {}", one_line(&error)),
            format!("Name them with --{what}, or allow SCAN and a longer --scan-time."),
        );
        false
    }
}
