//! The time of the present command, on two clocks.
//!
//! Stored times are on the wall clock, as Redis's TTLs are. Budgets, breakers and waits are on a
//! steady clock, which goes on from where it was when the wall clock is set back.

use super::Millis;

#[derive(Clone, Copy, Default)]
pub struct Clock {
    wall: Millis,
    /// The sum of all steps back.
    lost: Millis,
}

impl Clock {
    #[inline]
    pub fn set(&mut self, wall: Millis) {
        self.lost += self.wall.saturating_sub(wall);
        self.wall = wall;
    }

    #[inline]
    pub fn wall(self) -> Millis {
        self.wall
    }

    #[inline]
    pub fn steady(self) -> Millis {
        self.wall + self.lost
    }

    /// It grows whenever the wall clock goes back.
    #[inline]
    pub fn lost(self) -> Millis {
        self.lost
    }

    pub fn to_wall(self, steady: Millis) -> Millis {
        steady.saturating_sub(self.lost)
    }

    pub fn to_steady(self, wall: Millis) -> Millis {
        wall + self.lost
    }
}
