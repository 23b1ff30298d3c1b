//! What the oracle finds.

pub struct Fault {
    /// The same for all faults of one sort, so that they can be counted, and shrinking keeps to one.
    pub kind: String,
    pub detail: String,
}

pub type Verdict<T = ()> = Result<T, Fault>;

impl Fault {
    pub fn new(kind: impl Into<String>, detail: impl ToString) -> Self {
        Self { kind: kind.into(), detail: detail.to_string() }
    }

    pub fn during(self, occasion: &str) -> Self {
        Self { kind: format!("{} ({occasion})", self.kind), ..self }
    }
}

pub fn require(holds: bool, kind: &str, detail: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(Fault::new(kind, detail())) }
}

/// Compares two collections in any order, and shows a few of the items that only one has.
pub fn same(kind: &str, found: impl IntoIterator<Item = String>, wanted: impl IntoIterator<Item = String>) -> Verdict {
    let mut surplus = std::collections::BTreeMap::<String, i64>::new();
    found.into_iter().for_each(|item| *surplus.entry(item).or_default() += 1);
    wanted.into_iter().for_each(|item| *surplus.entry(item).or_default() -= 1);
    surplus.retain(|_, count| *count != 0);
    require(surplus.is_empty(), kind, || {
        let line =
            |(item, count): (&String, &i64)| format!("{} {item}\n", if *count > 0 { "found: " } else { "wanted:" });
        surplus.iter().take(8).map(line).collect()
    })
}
