//! Lists, a page at a time.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::error::{Code, Error, Result};

const DEFAULT_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `cursor` for the next page. NULL on the last.
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    pub fn whole(items: Vec<T>) -> Self {
        Self { items, next_cursor: None }
    }

    /// `items` were fetched with [`Paging::fetch`]: the one too many shows that there is another page.
    pub fn cut(mut items: Vec<T>, fetched: i64, cursor: impl Fn(&T) -> String) -> Self {
        let more = i64::try_from(items.len()) == Ok(fetched) && items.pop().is_some();
        Self { next_cursor: items.last().filter(|_| more).map(cursor), items }
    }
}

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many items to return. Default 100; for jobs, all.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    pub fn first(limit: u32) -> Self {
        Self { limit: Some(limit), cursor: None }
    }

    /// How many items to fetch: one more than the limit.
    pub fn fetch(&self) -> Result<i64> {
        match self.limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=MAX_LIMIT => Ok(i64::from(limit) + 1),
            _ => Err(Error::new(Code::InvalidRequest, format!("must be from 1 to {MAX_LIMIT}")).at("limit")),
        }
    }

    /// The cursor of a list that is ordered by a number.
    pub fn number(&self) -> Result<Option<i64>> {
        let foreign = |_| Error::new(Code::InvalidRequest, "is not a `next_cursor` of this list").at("cursor");
        self.cursor.as_deref().map(str::parse).transpose().map_err(foreign)
    }
}
