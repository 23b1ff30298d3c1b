//! Conditions. One that is known to hold, or to fail, drops out of the SQL around it.

use std::fmt;

use itertools::Itertools;

use super::layout::render;

#[derive(Clone, Debug, PartialEq)]
pub enum Predicate {
    Known(bool),
    /// SQL with no `OR` outside parentheses.
    Term(String),
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
}

/// The conjunction of strings, predicates, and options or vectors of those.
macro_rules! all {
    ($($terms:expr),* $(,)?) => {
        $crate::sql::Predicate::all([$($crate::sql::Terms::terms($terms)),*].into_iter().flatten())
    };
}

/// As `all!`, for a disjunction.
macro_rules! any {
    ($($terms:expr),* $(,)?) => {
        $crate::sql::Predicate::any([$($crate::sql::Terms::terms($terms)),*].into_iter().flatten())
    };
}
pub(crate) use {all, any};

impl Predicate {
    pub const TRUE: Self = Self::Known(true);
    pub const FALSE: Self = Self::Known(false);

    pub fn all(terms: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::join(terms, true)
    }

    pub fn any(terms: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::join(terms, false)
    }

    fn join(terms: impl IntoIterator<Item = impl Into<Self>>, conjunction: bool) -> Self {
        let mut kept = Vec::new();
        for term in terms {
            match term.into() {
                Self::Known(value) if value == conjunction => {}
                Self::Known(value) => return Self::Known(value),
                Self::All(inner) if conjunction => kept.extend(inner),
                Self::Any(inner) if !conjunction => kept.extend(inner),
                term => kept.push(term),
            }
        }
        match kept.len() {
            0 => Self::Known(conjunction),
            1 => kept.remove(0),
            _ if conjunction => Self::All(kept),
            _ => Self::Any(kept),
        }
    }

    /// That `rows`, a FROM item, has a row which meets `condition`.
    pub fn exists(rows: &str, condition: Self) -> Self {
        match condition {
            Self::Known(false) => condition,
            _ => render!("EXISTS (SELECT FROM {rows}\n         {filter})", rows, filter = condition.clause()).into(),
        }
    }

    pub fn can_hold(&self) -> bool {
        *self != Self::FALSE
    }

    /// `WHERE` and the condition, or nothing if it always holds.
    pub fn clause(&self) -> String {
        match self {
            Self::Known(true) => String::new(),
            _ => format!("WHERE {}", super::fragment::indent(&self.to_string(), 2)),
        }
    }

    /// The negation that also holds where this is NULL.
    pub fn is_not_true(&self) -> Self {
        match self {
            Self::Known(value) => Self::Known(!value),
            _ => render!("{operand} IS NOT TRUE", operand = self.operand()).into(),
        }
    }

    /// In a form that can stand beside any operator.
    pub fn operand(&self) -> String {
        match self {
            Self::Known(_) | Self::Any(_) => self.to_string(),
            Self::Term(sql) if !sql.contains(char::is_whitespace) => sql.clone(),
            _ => render!("({condition})", condition = self),
        }
    }
}

impl std::ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        match &self {
            Self::Known(value) => Self::Known(!value),
            // The planner sees an anti-join only in this form, and so does a reader.
            Self::Term(sql) if sql.starts_with("EXISTS (") => render!("NOT {sql}", sql).into(),
            _ => render!("NOT {operand}", operand = self.operand()).into(),
        }
    }
}

impl From<String> for Predicate {
    fn from(sql: String) -> Self {
        Self::Term(sql)
    }
}

impl From<&str> for Predicate {
    fn from(sql: &str) -> Self {
        Self::Term(sql.to_owned())
    }
}

impl From<bool> for Predicate {
    fn from(value: bool) -> Self {
        Self::Known(value)
    }
}

impl From<&Self> for Predicate {
    fn from(predicate: &Self) -> Self {
        predicate.clone()
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Known(value) => value.fmt(f),
            Self::Term(sql) => f.write_str(sql),
            Self::All(terms) => f.write_str(&terms.iter().join("\nAND ")),
            Self::Any(terms) => f.write_str(&render!("({any})", any = terms.iter().join("\nOR "))),
        }
    }
}

/// What `all!` and `any!` take.
pub trait Terms {
    fn terms(self) -> Vec<Predicate>;
}

impl<T: Into<Predicate>> Terms for T {
    fn terms(self) -> Vec<Predicate> {
        vec![self.into()]
    }
}

impl<T: Into<Predicate>> Terms for Option<T> {
    fn terms(self) -> Vec<Predicate> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T: Into<Predicate>> Terms for Vec<T> {
    fn terms(self) -> Vec<Predicate> {
        self.into_iter().map(Into::into).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Predicate;

    #[test]
    fn what_is_known_drops_out() {
        assert_eq!(all!["a", true, None::<String>, any![false, "b"]].to_string(), "a\nAND b");
        assert_eq!(all!["a", any![false]], Predicate::FALSE);
        assert_eq!(any!["a", !Predicate::FALSE].clause(), "");
    }

    #[test]
    fn a_negation_covers_the_whole_condition() {
        assert_eq!((!all!["a", "b"]).to_string(), "NOT (a\n     AND b)");
        assert_eq!(any!["a", "b = c"].is_not_true().to_string(), "(a\nOR b = c) IS NOT TRUE".replace('\n', "\n "));
    }
}
