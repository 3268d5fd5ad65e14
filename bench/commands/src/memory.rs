//! What each kind of key costs in `used_memory`.

use crate::costs::value;
use crate::driver::Operation;
use crate::{Scale, table};
use testkit::Server;

pub fn run(scale: Scale) {
    table(&format!("Memory for {} keys", scale.keys), &["Key", "Bytes each", "Against a string"]);
    let mut string = None;
    for (name, line, reply) in [
        ("100-byte string", format!("SET order:# {} EX 3600", value()), "+OK"),
        ("100-byte plain value", format!("GUARD.SETJITTER order:# {} 1h", value()), "+OK"),
        ("100-byte entry", format!("GUARD.SETJITTER order:# {} 1h STALE 1h", value()), "+OK"),
        ("null marker", "GUARD.SETNULL order:# 5m".to_owned(), "+OK"),
        ("throttle window", "GUARD.THROTTLE order:# 100 1h".to_owned(), "*3"),
    ] {
        let server = Server::start();
        let before = server.connect().info_int("used_memory");
        Operation::new(0, &line).gets(reply).run(&server, 32, 0..scale.keys);
        let bytes = (server.connect().info_int("used_memory") - before) as f64 / scale.keys as f64;
        println!("| {name} | {bytes:.0} | {:.2} |", bytes / *string.get_or_insert(bytes));
    }
}
