//! A change to rows that the log does not spell out.

use std::borrow::Cow;

/// The most that may have happened.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Doubt {
    /// Nothing shows a change, but rows could have come and gone again, and have been cached meanwhile.
    Strays,
    /// Some rows have gone. The others are as they were.
    Removed,
    /// Every row has gone.
    Emptied,
    /// Rows have other values, under the same ids.
    Values,
    Anything,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub doubt: Doubt,
    pub cause: Cow<'static, str>,
}

impl Doubt {
    pub fn because(self, cause: impl Into<Cow<'static, str>>) -> Gap {
        Gap { doubt: self, cause: cause.into() }
    }
}
