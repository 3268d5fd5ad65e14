//! Bad arguments get an error that names them, and change nothing.

use crate::script::Script;
use crate::support::{EVERY_STATE, snapshot};
use testkit::Server;

#[test]
fn each_mistake_is_named_and_changes_nothing() {
    let server = Server::start();
    let mut script = Script::on(&server);
    let before = snapshot(script.run(EVERY_STATE));
    script.run(
        "
        GUARD.GET                                   => -ERR wrong number of arguments
        GUARD.GET k SOON                            => -ERR unknown option 'SOON'
        GUARD.GET k FRESH fresh                     => -ERR option FRESH is given twice
        GUARD.GET k FILTER {k}f                     => -ERR option FILTER needs two values
        GUARD.GET k WAIT                            => -ERR option WAIT needs a value
        GUARD.GET k WAIT 61s                        => -ERR WAIT must be
        GUARD.GET k WAIT 500                        => -ERR 500ms
        GUARD.GET k LEASE 0                         => -ERR LEASE must be
        GUARD.GET k LEASE 61m                       => -ERR LEASE must be
        GUARD.GET plain LEASE -1s                   => -ERR LEASE
        GUARD.GET_RO k WAIT 1s                      => -ERR unknown option
        GUARD.SETJITTER plain w 0                   => -ERR ttl must be
        GUARD.SETJITTER plain w soon                => -ERR ttl
        GUARD.SETJITTER plain w 1e400               => -ERR ttl
        GUARD.SETJITTER plain w 99999999999999999999d => -ERR ttl
        GUARD.SETJITTER plain w 10 -5%              => -ERR jitter must be a percentage
        GUARD.SETJITTER plain w 10 1 2              => -ERR unknown option '2'
        GUARD.SETJITTER plain w STALE 60            => -ERR STALE
        GUARD.SETJITTER plain w EARLY forever       => -ERR EARLY
        GUARD.EXPIREJITTER plain 0                  => -ERR ttl must be
        GUARD.EXPIREJITTER plain 10 1 NX            => -ERR unknown option 'NX'
        GUARD.SETNULL plain 6m                      => -ERR from 1ms to 5m
        GUARD.INVALIDATE plain SOFT 5               => -ERR SOFT
        GUARD.INVALIDATE {grown}k FILTER grown z SETTLE x => -ERR SETTLE
        GUARD.LOCK k 3000                           => -ERR 3000ms
        GUARD.LOCK k 0                              => -ERR duration must be
        GUARD.LOCK k 1s TOKEN                       => -ERR option TOKEN needs a value
        GUARD.UNLOCK leased $lease BACKOFF 6m       => -ERR BACKOFF must be
        GUARD.RENEW lock $lock 0                    => -ERR duration must be
        GUARD.THROTTLE window -1 1s                 => -ERR limit must be a whole number
        GUARD.THROTTLE window 5 60                  => -ERR window
        GUARD.THROTTLE window 5 1h COST 0.5         => -ERR COST must be a whole number
        GUARD.THROTTLE plain 5 1h                   => -WRONGTYPE
        GUARD.BFADD ungated                         => -ERR wrong number of arguments
        GUARD.BFADD plain a                         => -WRONGTYPE
        GUARD.BFRESERVE f 2 100                     => -ERR error-rate must be
        GUARD.BFRESERVE f 0 100                     => -ERR error-rate must be
        GUARD.BFRESERVE f nan 100                   => -ERR error-rate must be
        GUARD.BFRESERVE f 0.01 0                    => -ERR capacity must be
        GUARD.BFRESERVE f 0.01 1000000000000000000  => -ERR capacity must be
        GUARD.BFRESERVE f 0.01 1000000000000        => -ERR guard.filter-max-bytes
        GUARD.BFRESERVE f 0.01 100 EXPANSION 0      => -ERR EXPANSION must be
        GUARD.BFRESERVE f 0.01 100 EXPANSION 2 NONSCALING => -ERR exclude each other
        GUARD.BFCOMMIT grown $build TRUST 0         => -ERR TRUST must be
        GUARD.HOTKEYS many                          => -ERR count must be
        GUARD.APPLY plain junk                      => -ERR version
    ",
    );
    assert_eq!(snapshot(&mut script), before);
}

#[test]
fn a_users_bytes_stay_short_text_in_an_error() {
    let server = Server::start();
    let option = [&b"a\r\n+OK\0\xff"[..], &[b'x'; 10_000]].concat();
    let error = server.connect().call_args(&[b"GUARD.GET", &b"k"[..], &option]).to_string();
    assert!(error.contains(r"'a\r\n+OK\x00\xffxx") && error.len() < 200, "{error}");
}
