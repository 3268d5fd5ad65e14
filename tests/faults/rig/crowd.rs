//! Many clients blocked at once, on keys of their own, each of whom must get the right answer.

use testkit::{Connection, Server, eventually};

const PER_KEY: usize = 50;

/// What ends the wait of those on one key.
#[derive(Clone, Copy)]
enum Ending {
    Fill,
    LapseThenFill,
    Backoff,
    HangUp,
    LockInTurn,
}

const ENDINGS: [Ending; 5] =
    [Ending::Fill, Ending::LapseThenFill, Ending::Backoff, Ending::HangUp, Ending::LockInTurn];

struct Line {
    key: String,
    ending: Ending,
    token: String,
    waiters: Vec<Connection>,
}

/// Blocks `size` clients, then ends their waits. Returns the number that the server saw waiting.
pub fn gather_and_serve(server: &Server, size: usize) -> i64 {
    let mut admin = server.connect();
    let endings = ENDINGS.iter().cycle().take(size.div_ceil(PER_KEY));
    let mut lines: Vec<Line> =
        endings.enumerate().map(|(index, ending)| Line::open(server, index, *ending)).collect();
    lines.iter_mut().for_each(|line| line.block(&mut admin));
    let mut waiting = 0;
    eventually("the whole crowd waits", || {
        waiting = admin.info_int("guard_waiters");
        waiting >= size as i64
    });
    lines.into_iter().for_each(|line| line.serve(&mut admin));
    waiting
}

impl Line {
    fn open(server: &Server, index: usize, ending: Ending) -> Self {
        let waiters = (0..PER_KEY).map(|_| server.connect()).collect();
        Self { key: format!("crowd:{index}"), ending, token: String::new(), waiters }
    }

    fn block(&mut self, admin: &mut Connection) {
        let key = &self.key;
        admin.call(format!("DEL {key}"));
        let (token, ask) = match self.ending {
            Ending::LockInTurn => (admin.call(format!("GUARD.LOCK {key} 1h")), "LOCK"),
            _ => (admin.call(format!("GUARD.GET {key} LEASE 1h")).at(2), "GET"),
        };
        self.token = token.to_string();
        for (place, waiter) in self.waiters.iter_mut().enumerate() {
            let options =
                if ask == "LOCK" { format!("1h TOKEN {place}") } else { "LEASE 1h".into() };
            // Both go in one write, so the second is running by the time the first is answered.
            waiter.send_all(["PING".to_owned(), format!("GUARD.{ask} {key} {options} WAIT 60s")]);
            assert_eq!(waiter.receive(), "PONG");
        }
    }

    fn serve(self, admin: &mut Connection) {
        let Self { key, ending, mut token, mut waiters } = self;
        let fill = |token| format!("GUARD.SETJITTER {key} loaded TOKEN {token}");
        let (line, reply, status) = match ending {
            Ending::Fill => (fill(token), "OK", "HIT"),
            Ending::LapseThenFill => {
                assert_eq!(admin.call(format!("GUARD.RENEW {key} {token} 1ms")), "1");
                let promoted = waiters.remove(0).receive();
                assert_eq!(promoted.at(0), "MISS");
                (fill(promoted.at(2).to_string()), "OK", "HIT")
            }
            Ending::Backoff => (format!("GUARD.UNLOCK {key} {token} BACKOFF 1m"), "1", "FAILED"),
            Ending::HangUp => return,
            Ending::LockInTurn => {
                for (place, waiter) in waiters.iter_mut().enumerate() {
                    assert_eq!(admin.call(format!("GUARD.UNLOCK {key} {token}")), "1");
                    token = waiter.receive().to_string();
                    assert_eq!(token, place.to_string());
                }
                return;
            }
        };
        assert_eq!(admin.call(line), reply);
        waiters.iter_mut().for_each(|waiter| assert_eq!(waiter.receive().at(0), status));
    }
}
