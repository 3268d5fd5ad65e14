//! What reads and locks hand to the queue of waiters, and get back.

use crate::Millis;
use crate::queue::Ticket;
use crate::token::GateResult;
use std::sync::Arc;

/// The part of a read that a waiter repeats.
#[derive(Clone, Copy, Debug)]
pub(super) struct LeaseRequest {
    pub fresh_only: bool,
    pub length: Option<Millis>,
    pub gate_result: GateResult,
    /// The caller's fingerprint, under a policy with a defence.
    pub caller: Option<u64>,
}

/// What a grant's reply holds beside the token.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    None,
    Fence,
    All,
}

/// The part of a lock that a waiter repeats, but for its token.
#[derive(Clone, Copy)]
pub(super) struct LockRequest {
    pub length: Millis,
    pub detail: Detail,
    /// On the steady clock.
    pub came_at: Millis,
}

#[derive(Clone, Copy)]
pub(super) enum Holder {
    Nobody,
    Caller {
        until: Millis,
    },
    /// For so much longer, unless it is released.
    Another(Millis),
}

#[derive(Clone)]
pub(super) enum WaitRequest {
    Read { request: LeaseRequest, is_brief: bool },
    Lock { token: Arc<[u8]>, request: LockRequest },
}

/// The client must be blocked under this ticket.
pub struct Wait {
    pub ticket: Ticket,
    pub length: Millis,
}
