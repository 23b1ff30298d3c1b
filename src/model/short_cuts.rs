//! Whether a run may take the faster ways to a result. Tests switch them off, and must get the same table.

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum ShortCuts {
    None,
    #[default]
    Usual,
    /// Also those that pay only for large tables, at any size.
    Eager,
}

impl ShortCuts {
    /// A target with this many rows is large.
    pub const MANY_ROWS: i64 = 10_000;

    pub fn allowed(self) -> bool {
        self != Self::None
    }

    /// Whether to take those that pay only for a large target.
    pub fn pay_for(self, target_rows: i64) -> bool {
        match self {
            Self::None => false,
            Self::Usual => target_rows >= Self::MANY_ROWS,
            Self::Eager => target_rows > 0,
        }
    }
}
