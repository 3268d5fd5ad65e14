//! Changes orders by plain SQL, and never calls the cache.

use super::sql::Session;
use crate::checker::{FIRST_NEW, HOT_ORDERS, ORDERS, USERS};
use crate::system::System;
use rand::RngExt;
use rand::rngs::StdRng;
use std::sync::atomic::Ordering::SeqCst;
use testkit::sleep_ms;

/// Older new orders are deleted, long after the last read of them.
const NEW_ORDERS_KEPT: u64 = 5000;

pub fn write(system: &System, mut random: StdRng) {
    let (checker, mut session) = (&system.checker, Session::new(system));
    while !system.is_over.load(SeqCst) {
        sleep_ms(4);
        let _held = (system.traffic.read(), system.orders_writer.lock());
        let id = match random.random_range(0..10) {
            0..3 => {
                let id = checker.next_new.begin(1) - 1;
                if session.write("orders", id, USERS, 0) {
                    checker.next_new.commit();
                }
                if id >= FIRST_NEW + NEW_ORDERS_KEPT {
                    session.write("orders", id - NEW_ORDERS_KEPT, USERS, 7);
                }
                continue;
            }
            3 => random.random_range(0..HOT_ORDERS),
            // So that a change often meets the load that the last one has caused.
            4..6 => checker.last_changed.load(SeqCst),
            _ => random.random_range(0..ORDERS),
        };
        let row = &checker.orders[id as usize];
        if session.write("orders", id, id % USERS, row.begin(1)) {
            row.commit();
        }
        checker.last_changed.store(id, SeqCst);
    }
}
