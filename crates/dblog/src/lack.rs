//! Something that keeps a feed, or one of its sources, from being followed safely.

#[derive(Clone, Debug, PartialEq)]
pub struct Lack {
    /// `None` if it concerns them all.
    pub source: Option<usize>,
    pub problem: String,
    pub remedy: Remedy,
    /// The server leaves changes out of its log, and nothing will show that once it is mended.
    pub voids_position: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    /// SQL that makes or mends the follower's own objects, which it runs when asked to.
    Setup(Vec<String>),
    /// SQL that is for the database's administrator to weigh and run.
    Administer(String),
    /// The problem says what to do.
    Other,
}

impl Lack {
    pub fn other(problem: impl Into<String>) -> Self {
        let (problem, remedy) = (problem.into(), Remedy::Other);
        Self { source: None, problem, remedy, voids_position: false }
    }

    pub(crate) fn setup(problem: impl Into<String>, sql: impl IntoIterator<Item = String>) -> Self {
        Self { remedy: Remedy::Setup(Vec::from_iter(sql)), ..Self::other(problem) }
    }

    pub(crate) fn administer(problem: impl Into<String>, sql: impl Into<String>) -> Self {
        Self { remedy: Remedy::Administer(sql.into()), ..Self::other(problem) }
    }

    pub fn of(self, source: usize) -> Self {
        Self { source: Some(source), ..self }
    }

    pub fn is_for_setup(&self) -> bool {
        matches!(self.remedy, Remedy::Setup(_))
    }
}

/// A table whose changes the database logs for the feed's sake.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub table: String,
    /// The SQL that ends that.
    pub unlist: String,
    pub is_followed: bool,
    /// Until then, the application's UPDATEs and DELETEs of it fail.
    pub fails_writes: bool,
}

impl Listed {
    pub fn as_lack(&self) -> Lack {
        let Self { table, unlist, .. } = self;
        let problem = match self.fails_writes {
            true => format!(
                "writes to {table} are failing, since it is published and cannot be logged; {unlist} lets them go on"
            ),
            false => format!("{table} is published, and no longer followed"),
        };
        Lack::setup(problem, [unlist.clone()])
    }
}
