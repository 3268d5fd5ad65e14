//! The filter commands, one by one.

use crate::script::{Script, run};
use crate::support::{build_filter, members};
use testkit::Server;

#[test]
fn bfadd_makes_a_default_filter_that_does_not_gate() {
    run("
        GUARD.BFEXISTS f a        => 0
        GUARD.BFMEXISTS f a b     => [0 0]
        GUARD.BFCHECK f a         => 1
        GUARD.BFINFO f            => -ERR no such filter
        GUARD.BFSUSPEND f         => 0
        GUARD.BFADD f a b a       => 2
        GUARD.BFADD f b c         => 1
        GUARD.BFMEXISTS f a z c   => [1 0 1]
        GUARD.BFCHECK f z         => 1
        GUARD.BFINFO f            => [gating 0 building 0 saturated 0 inherited 0 capacity 100000 items 3 bytes 120000..160000 layers 1 layout blocked error_rate 0.01 estimated_error_rate * fill_ratio * state uncommitted mark_age -1 promotion_wait 0 generation * mark_time -1]
    ");
}

#[test]
fn the_live_generation_gates_until_the_next_is_committed() {
    run("
        GUARD.BFRESERVE f 0.000001 100     => $first
        GUARD.BFLOAD f $first old kept     => 2
        GUARD.BFEXISTS f old               => 1
        GUARD.BFCHECK f z                  => 1
        GUARD.BFCOMMIT f $first            => OK
        GUARD.BFCOMMIT f $first            => -ERR build is gone
        GUARD.BFRESERVE f 0.000001 100     => $second
        GUARD.BFLOAD f $second kept loaded => 2
        GUARD.BFADD f added                => 1
        GUARD.INVALIDATE {f}k FILTER f created
        GUARD.BFCHECK f z                  => 0
        GUARD.BFMEXISTS f old kept loaded added created   => [1 1 0 1 1]
        GUARD.BFCOMMIT f $second           => OK
        GUARD.BFMEXISTS f old kept loaded added created   => [0 1 1 1 1]
    ");
}

#[test]
fn there_is_one_build_at_a_time_and_only_its_token_touches_it() {
    run("
        GUARD.BFRESERVE f 0.01 100 TOKEN mine   => mine
        GUARD.BFLOAD f mine a                   => 1
        GUARD.BFRESERVE f 0.01 100              => nil
        GUARD.BFRESERVE f 0.01 100 TOKEN mine   => mine
        GUARD.BFEXISTS f a                      => 1
        GUARD.BFLOAD f other a                  => -ERR build is gone
        GUARD.BFCOMMIT f other                  => -ERR build is gone
        GUARD.BFABORT f other                   => 0
        GUARD.BFABORT f mine                    => 1
        EXISTS f                                => 0
        GUARD.BFLOAD f mine a                   => -ERR build is gone
        EXISTS f                                => 0
    ");
}

#[test]
fn the_gate_opens_on_request_and_when_its_trust_ends() {
    run("
        GUARD.BFRESERVE f 0.01 100 TOKEN t
        GUARD.BFCOMMIT f t TRUST 1h
        GUARD.BFCHECK f z     => 0
        GUARD.BFSUSPEND f     => 1
        GUARD.BFSUSPEND f     => 0
        GUARD.BFCHECK f z     => 1
        GUARD.BFEXISTS f z    => 0
        GUARD.BFRESERVE f 0.01 100 TOKEN t
        GUARD.BFCOMMIT f t TRUST 10ms
        sleep 20
        GUARD.BFCHECK f z     => 1
    ");
}

#[test]
fn both_layouts_grow_by_their_expansion_and_keep_their_rate() {
    let server = Server::start();
    let mut script = Script::on(&server);
    for (layout, option) in [("blocked", ""), ("compact", "COMPACT")] {
        build_filter(&mut script, layout, &format!("0.01 1000 EXPANSION 4 {option}"), 0..20_000);
        assert_eq!(members(&mut script, layout, 0..20_000), 20_000);
        assert!(members(&mut script, layout, 20_000..70_000) < 550);
        let info = script.call(format!("GUARD.BFINFO {layout}"));
        assert_eq!(info.field("layout"), layout);
        let counts = ["layers", "capacity", "saturated"].map(|name| info.field(name).int());
        assert_eq!(counts, [3, 21_000, 0]);
        assert!((19.7..=20.0).contains(&info.field("fill_ratio").float()));
        assert!((0.003..0.01).contains(&info.field("estimated_error_rate").float()));
    }
}
