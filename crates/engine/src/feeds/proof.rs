//! What a barrier gives its waiter, to show to a read.
//!
//! It has a part for each cache that covers the key: the follower's session, the cache's number and
//! its standing. A session ends whenever any node may have lost its effects. So a node that still has
//! that session holds everything that the barrier waited for, wherever the barrier itself ran.

/// What a follower can say of one cache, as of the changes that it has applied.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Standing {
    /// Anything in it may be old. Its filter speaks for itself, by gating or not.
    #[default]
    Doubtful,
    /// Only values, and markers with tags, may be old.
    MarkersCurrent,
    Current,
}

impl Standing {
    pub fn from_digit(digit: u8) -> Option<Self> {
        let all = [Self::Doubtful, Self::MarkersCurrent, Self::Current];
        all.into_iter().find(|it| it.digit() == digit)
    }

    pub fn digit(self) -> u8 {
        b'0' + self as u8
    }
}

/// How each part of that session begins.
pub fn session_text(session: u64) -> String {
    format!("{session:016x}")
}

pub(super) fn add_part(proof: &mut String, session: u64, cache: usize, standing: Standing) {
    let separator = if proof.is_empty() { "" } else { "." };
    *proof += &format!("{separator}{}-{cache}-{}", session_text(session), standing as u8);
}

/// Text that no barrier gave has no parts.
fn parts(proof: &[u8]) -> impl Iterator<Item = (u64, usize, Standing)> {
    str::from_utf8(proof).unwrap_or_default().split('.').filter_map(|part| {
        let (session, rest) = part.split_once('-')?;
        let (cache, standing) = rest.split_once('-')?;
        let standing = Standing::from_digit(*standing.as_bytes().first()?)?;
        Some((u64::from_str_radix(session, 16).ok()?, cache.parse().ok()?, standing))
    })
}

pub(super) fn has_session(proof: &[u8], session: u64) -> bool {
    parts(proof).any(|part| part.0 == session)
}

pub(super) fn standing_in(proof: &[u8], session: u64, cache: usize) -> Standing {
    let part = parts(proof).find(|part| (part.0, part.1) == (session, cache));
    part.map_or(Standing::Doubtful, |part| part.2)
}
