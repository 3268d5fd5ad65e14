use super::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};

fn link(address: &str, offset: u64) -> Link {
    Link { address: address.to_owned(), offset, silent_for: 0 }
}

fn candidate(address: &str, can_be_promoted: bool) -> Candidate {
    Candidate { address: address.to_owned(), can_be_promoted }
}

/// Of `a` and `b`, only `a` has answered the round that is returned, and `b` has gone.
fn one_cut_off() -> (Replicas, Round) {
    let mut replicas = Replicas::default();
    replicas.survey(vec![link("a", 0), link("b", 0)], 1000);
    let round = replicas.next_round();
    replicas.begin_round(10);
    replicas.survey(vec![link("a", 10)], 2000);
    (replicas, round)
}

#[test]
fn a_replica_that_is_cut_off_is_awaited_until_it_is_given_up() {
    let missing_after = |candidates: &[Candidate]| {
        let (mut replicas, round) = one_cut_off();
        replicas.review_by_cluster(candidates, 2000);
        replicas.missing(round, 0)
    };
    assert_eq!(missing_after(&[candidate("a", true), candidate("b", true)]), 1);
    assert_eq!(missing_after(&[candidate("a", false), candidate("b", true)]), 1);
    assert_eq!(missing_after(&[candidate("a", true), candidate("b", false)]), 0);
    assert_eq!(missing_after(&[candidate("a", true)]), 0, "it was removed");
    assert_eq!(missing_after(&[candidate("x", true), candidate("y", true)]), 1);
    assert_eq!(missing_after(&[candidate("x", true), candidate("y", false)]), 0);
    let (replicas, round) = one_cut_off();
    assert_eq!([replicas.missing(round, 1000), replicas.missing(round, 1001)], [1, 0]);
}

#[test]
fn one_that_was_given_up_is_awaited_again_once_it_makes_progress() {
    let (mut replicas, round) = one_cut_off();
    replicas.survey(vec![link("a", 10), link("b", 0)], 3000);
    replicas.review_by_cluster(&[candidate("a", true), candidate("b", false)], 3000);
    replicas.survey(vec![link("a", 10), link("b", 0)], 4000);
    assert_eq!(replicas.missing(round, 0), 0);
    replicas.survey(vec![link("a", 10), link("b", 0), link("b", 5)], 5000);
    assert_eq!(replicas.missing(round, 0), 1);
}

#[test]
fn a_write_is_confirmed_only_when_every_replica_has_it_and_then_soon() {
    for seed in 0..200 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (mut replicas, mut stream, mut writes) = (Replicas::default(), 0, Vec::new());
        let mut followers = [("a", 0, true), ("b", 0, true), ("c", 0, true)];
        let links = |followers: &[(&str, u64, bool)]| {
            followers.iter().filter(|it| it.2).map(|it| link(it.0, it.1)).collect()
        };
        replicas.survey(links(&followers), 0);
        for now in 0..2000 {
            let follower = &mut followers[rng.random_range(0..3)];
            match rng.random_range(0..20) {
                0 => follower.2 ^= true,
                // Some seeds let rounds pile up past their limit.
                1..5 if follower.2 && (seed % 4 > 0 || now > 1500) => {
                    follower.1 = rng.random_range(follower.1..=stream);
                }
                5..10 => replicas.begin_round(stream),
                10..15 => replicas.survey(links(&followers), now),
                _ => {
                    stream += 1;
                    writes.push((replicas.next_round(), stream));
                }
            }
            let slowest = followers.iter().map(|it| it.1).min().unwrap();
            if let Some((round, _)) = writes.iter().find(|(_, offset)| *offset > slowest) {
                assert!(replicas.missing(*round, 0) > 0, "seed {seed}");
            }
        }
        replicas.begin_round(stream);
        replicas.survey(links(&followers.map(|it| (it.0, stream, true))), 2000);
        assert!(writes.iter().all(|(round, _)| replicas.missing(*round, 0) == 0), "seed {seed}");
    }
}

#[test]
fn a_replica_counts_from_its_first_copy() {
    let parse = |state| Link::parse(&format!("ip=::1,port=7,state={state},offset=42,lag=2"));
    let online = parse("online").unwrap();
    assert_eq!((online.address.as_str(), online.offset, online.silent_for), ("::1:7", 42, 2000));
    assert!(parse("wait_bgsave").is_none());
}

#[test]
fn a_sentinel_is_believed_only_while_it_is_with_the_majority_and_this_primary() {
    let verdict = |primary: &str, replica: &str, peers_heard: [u32; 2]| {
        let peers = peers_heard.map(|ms| format!("flags=sentinel last-ok-ping-reply={ms}\n"));
        let view = format!(
            "{primary} down-after-milliseconds=1000 num-other-sentinels=2\n\
             ip=h port=1 {replica}\n{}",
            peers.concat()
        );
        sentinel::parse(&view, "me").map(|view| view.candidates[0].can_be_promoted)
    };
    let (us, down) = ("runid=me flags=master", "flags=s_down,slave s-down-time=500");
    assert_eq!(verdict(us, "flags=slave,disconnected slave-priority=100", [0, 0]), Some(true));
    assert_eq!(verdict(us, down, [400, 9000]), Some(false));
    assert_eq!(verdict(us, down, [1500, 1500]), Some(true), "cut off with the primary");
    assert_eq!(verdict(us, "flags=slave slave-priority=0", [0, 0]), Some(false));
    assert_eq!(verdict(us, "flags=slave master-link-down-time=10000", [0, 0]), Some(true));
    assert_eq!(verdict(us, "flags=slave master-link-down-time=11000", [0, 0]), Some(false));
    assert_eq!(verdict("runid=other flags=master", down, [0, 0]), None);
    assert_eq!(verdict("runid=me flags=master,failover_in_progress", down, [0, 0]), None);
}

#[test]
fn a_replica_that_one_sentinel_does_not_list_is_awaited_until_none_would_promote_it() {
    let view =
        "runid=me flags=master down-after-milliseconds=1000 num-other-sentinels=0 num-slaves=2
        ip=old port=1 flags=s_down,slave s-down-time=900000";
    let view = sentinel::parse(view, "me").unwrap();
    let (mut replicas, round) = one_cut_off();
    for (now, missing) in [(2000, 1), (71_000, 1), (71_001, 0)] {
        replicas.review_by_sentinel(&view, now);
        assert_eq!(replicas.missing(round, 0), missing);
    }
}
