//! ACLs see every key, and the commands have categories where the server allows it.

use crate::script::{Script, run};
use testkit::{Server, Setting, without};

#[test]
fn the_filter_is_a_key_wherever_it_stands() {
    without(&[Setting::Cluster], "its keys are in several slots");
    run("
        COMMAND GETKEYS GUARD.GET k                                 => [k]
        COMMAND GETKEYS GUARD.GET k FRESH filter f 1                => [k f]
        COMMAND GETKEYS GUARD.GET k FILTER other 1 CALLER filter    => [k other]
        COMMAND GETKEYS GUARD.GET filter CALLER filter              => [filter]
        COMMAND GETKEYS GUARD.INVALIDATE k SOFT 1s FILTER f 1       => [k f]
        ACL SETUSER app on nopass +@all ~k ~filter %R~readable
        AUTH app any
        GUARD.GET k FILTER secret 1                                 => -NOPERM
        GUARD.GET k CALLER filter FILTER secret 1                   => -NOPERM
        GUARD.GET k FILTER readable 1                               => [MISS nil * *]
        GUARD.INVALIDATE k FILTER readable 1                        => -NOPERM
        GUARD.INVALIDATE k FILTER filter 1                          => 1
    ");
}

/// The server takes the word after the first `filter` for a key, and this user may use every such word.
#[test]
fn no_callers_name_takes_a_filter_past_the_acl() {
    without(&[Setting::Cluster], "Redis 8 finds the word FILTER to be in another slot");
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("ACL SETUSER app on nopass +@all ~{k}own ~k ~[A-Z]* (+get ~{k}secret)");
    script.run("AUTH app any\nSET k cached");
    for caller in ["filter", "FILTER", "Filter\0tail", "other"] {
        for options in ["CALLER # FILTER @ 1", "CALLER # FRESH FILTER @ 1", "FILTER @ 1 CALLER #"] {
            for (filter, expected) in [("{k}secret", "-NOPERM"), ("{k}own", "[HIT cached nil -1]")]
            {
                let options = options.replace('#', caller).replace('@', filter);
                script.run(&format!("GUARD.GET k {options} => {expected}"));
                let reply = script.call_args(
                    &["EVAL", "return redis.pcall('GUARD.GET', KEYS[1], unpack(ARGV))", "1", "k"]
                        .into_iter()
                        .chain(options.split(' '))
                        .collect::<Vec<_>>(),
                );
                assert_eq!(reply.is_error(), expected == "-NOPERM", "{options}: {reply}");
            }
        }
    }
}

#[test]
fn a_read_only_key_pattern_allows_only_reads() {
    run("
        ACL SETUSER reader on nopass +@all %R~*
        AUTH reader any
        GUARD.GET_RO k         => [MISS nil nil 0]
        GUARD.BFCHECK f 1      => 1
        GUARD.GET k            => -NOPERM
        GUARD.SETNULL k        => -NOPERM
        GUARD.THROTTLE k 1 1s  => -NOPERM
    ");
}

#[test]
fn categories_cover_the_commands_from_redis_7_2() {
    let server = Server::start();
    let mut script = Script::on(&server);
    if !script.call("ACL CAT guard").is_error() {
        script.run("ACL SETUSER ours on nopass ~* +@guard\nACL DRYRUN ours GUARD.LOCK k 1s => OK");
    }
    script.run("ACL SETUSER app on nopass ~* +@read +@write -@dangerous\nAUTH app any");
    let is_allowed = server.version() >= (7, 2);
    for command in ["GUARD.GET k", "GUARD.SETJITTER k v", "GUARD.BFADD f 1", "GUARD.STATS"] {
        assert_eq!(!script.call(command).is_error(), is_allowed, "{command}");
    }
    script.run("GUARD.APPLY k record => -NOPERM\nGUARD.HOTKEYS => -NOPERM");
}

#[test]
fn a_user_who_may_only_read_takes_no_lease_and_resets_nothing() {
    run("
        ACL SETUSER reader on nopass ~* +@read
        AUTH reader any
        GUARD.GET k LEASE 1h    => -NOPERM
        GUARD.LOCK k 1h         => -NOPERM
        GUARD.RESETSTAT         => -NOPERM
        EXISTS k                => 0
    ");
}
