//! Why a value does not fit its column.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flaw {
    /// It follows "the value".
    pub what: &'static str,
    pub hint: Option<&'static str>,
}

impl Flaw {
    pub const fn new(what: &'static str) -> Self {
        Self { what, hint: None }
    }

    pub const fn hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }
}
