//! Tells whether a key may have moved past a scan of the primaries.

use super::layout::Layout;
use super::router::Router;
use anyhow::Result;

pub struct Placement {
    layout: Layout,
    /// The router's indexes of the primaries.
    pub primaries: Vec<usize>,
    /// What each says of the keys that MIGRATE has brought it. Their slot may be only half moved.
    arrivals: Vec<String>,
}

impl Placement {
    pub fn read(router: &mut Router) -> Result<Self> {
        let layout = router.read_layout()?;
        let primaries = Vec::from_iter(layout.primaries.iter().map(|it| router.layout.include(it)));
        let mut arrivals = Vec::new();
        for node in primaries.iter().filter(|_| layout.is_cluster) {
            let info = router.connection(*node)?.info(&["commandstats"])?;
            arrivals.push(info.text("cmdstat_restore-asking").to_owned());
        }
        Ok(Self { layout, primaries, arrivals })
    }

    pub fn still_holds(&self, router: &mut Router) -> Result<bool> {
        let now = Self::read(router)?;
        Ok(now.layout.has_same_slots(&self.layout) && now.arrivals == self.arrivals)
    }
}
