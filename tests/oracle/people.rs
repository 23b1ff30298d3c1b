//! A few rows with keys of their own and with marked addresses, which scenarios erase.

use chrono::{Days, Utc};
use serde_json::{Value, json};

use super::recipe::{Key, Recipe};
use super::scenario::Slot;
use super::table::Row;

/// From 0 to 2. No other row ever shares a person's key or group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Person(pub u8);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Email,
    Rows,
}

/// One that has been made.
pub struct Erasure {
    pub key: Row,
    pub reach: Reach,
    pub marker: String,
}

impl Person {
    pub fn slot(self) -> Slot {
        88 + 2 * self.0
    }

    /// What each of the person's addresses begins with.
    pub fn marker(self, name: &str) -> String {
        format!("marker-{name}-{}-", self.0)
    }

    /// The values that place the row, as the target has them.
    pub fn places(self, recipe: &Recipe) -> Row {
        let (slot, number) = (self.slot(), 900 + u32::from(self.0));
        let id = if recipe.key == Key::Composite { slot / 2 + 1 } else { slot + 1 };
        let day = *TODAY - Days::new([3, 5, 6][usize::from(self.0)]);
        let code = (90_000 + number).to_string();
        let places =
            json!({"id": id, "site": "north", "code": code, "number": 90_000 + number, "team": number, "day": day});
        places.as_object().unwrap().clone()
    }

    pub fn key(self, recipe: &Recipe) -> Row {
        let places = self.places(recipe);
        recipe.key_columns().into_iter().map(|column| (column.to_owned(), places[column].clone())).collect()
    }
}

static TODAY: std::sync::LazyLock<chrono::NaiveDate> = std::sync::LazyLock::new(|| Utc::now().date_naive());

impl Erasure {
    /// Makes `row` what it should now be, and says whether it stays.
    pub fn apply(&self, row: &mut Row) -> bool {
        if self.key.iter().any(|(column, value)| row.get(column) != Some(value)) {
            return true;
        }
        row.iter_mut().filter(|(column, _)| column.ends_with("email")).for_each(|(_, value)| *value = Value::Null);
        self.reach == Reach::Email
    }
}
