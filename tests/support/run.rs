//! Assertions on a run, which chain.

use std::ops::Deref;

use serde_json::Value;

use super::{assert_contains, yaml};

#[derive(Clone, Debug)]
pub struct Run(pub Value);

impl Run {
    pub fn id(&self) -> i64 {
        self["id"].as_i64().unwrap()
    }

    pub fn status(&self) -> &str {
        self["status"].as_str().unwrap()
    }

    pub fn count(&self, name: &str) -> i64 {
        self["rows"][name].as_i64().unwrap()
    }

    pub fn changed(&self) -> i64 {
        self.count("inserted") + self.count("updated") + self.count("deleted")
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.status(), "succeeded", "{}", self.0);
        self
    }

    #[track_caller]
    pub fn failed(self, code: &str) -> Self {
        assert_eq!((self.status(), self["error"]["code"].as_str()), ("failed", Some(code)), "{}", self.0);
        self
    }

    /// Asserts the counts that are named, as in `inserted: 2, deleted: 0`.
    #[track_caller]
    pub fn counts(self, counts: &str) -> Self {
        for (name, count) in yaml(counts).as_object().unwrap() {
            assert_eq!(&self["rows"][name], count, "`{name}` of {}", self.0);
        }
        self
    }

    /// Asserts success with no row changed.
    #[track_caller]
    pub fn quiet(self) -> Self {
        self.succeeded().counts("inserted: 0, updated: 0, deleted: 0")
    }

    /// Asserts that the error or a warning holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert_contains(&format!("{} {}", self["error"], self["warnings"]), text);
        self
    }
}

impl Deref for Run {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}
