//! Row images list their fields by position, so an image from before a column came or went must be rearranged.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::installation::Installation;
use crate::model::shape::{Column, Shape};
use crate::sql::ColumnType;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// By column number.
    types: BTreeMap<i16, ColumnType>,
    /// The highest number that a column has ever had.
    width: i16,
    /// The partitions whose columns are not in the order of their numbers.
    orders: BTreeMap<String, Vec<i16>>,
}

impl Layout {
    pub fn of(table: &Shape, installation: &Installation) -> Self {
        let types = table.columns.iter().filter_map(|column| Some((column.number?, column.ty.clone()))).collect();
        Self { types, width: installation.width, orders: installation.orders.clone() }
    }

    pub fn has_columns_of(&self, other: &Self) -> bool {
        (&self.types, self.width) == (&other.types, other.width)
    }

    pub fn has(&self, column: &Column) -> bool {
        column.number.is_some_and(|number| self.types.contains_key(&number))
    }

    /// The columns that have less room than under `earlier`, by their place from 1, each with its type then.
    pub fn narrowed_since<'a>(&self, earlier: &'a Self) -> Vec<(usize, &'a ColumnType)> {
        let narrowed = |(place, (number, now))| {
            earlier.types.get(number).filter(|was| !holds(now, was) && holds(was, now)).map(|was| (place, was))
        };
        (1..).zip(&self.types).filter_map(narrowed).collect()
    }

    /// Whether `column` now has a type that is neither wider nor narrower, in which its old text may read as another value.
    pub fn is_retyped(&self, column: &Column) -> bool {
        let was = column.number.and_then(|number| self.types.get(&number));
        was.is_some_and(|was| !holds(&column.ty, was) && !holds(was, &column.ty))
    }

    pub fn numbers(&self) -> Vec<i16> {
        self.types.keys().copied().collect()
    }

    /// The column numbers of an image of `part`, written since `earlier`. `None` if more than one answer is possible.
    /// `fields` counts the image's fields, and is needed only if the columns have changed.
    pub fn fields(&self, earlier: &Self, part: &str, is_new: bool, fields: Option<usize>) -> Option<Vec<i16>> {
        let order = |layout: &Self| layout.orders.get(part).cloned();
        let Some(fields) = fields else {
            return Some(order(self).or_else(|| order(earlier)).unwrap_or_else(|| self.numbers()));
        };
        if is_new && order(self).is_some() {
            return None;
        }
        // Columns are added at the end, in the order of their numbers, but may be dropped in any order.
        let mut possible = Vec::new();
        for width in earlier.width..=self.width {
            let before = order(earlier).unwrap_or_else(|| earlier.numbers());
            let all = before.into_iter().chain(earlier.width + 1..=width).collect_vec();
            let surviving = all.iter().copied().filter(|number| self.types.contains_key(number)).collect_vec();
            if surviving.len() < fields && fields < all.len() {
                return None;
            }
            possible.extend([all, surviving].into_iter().filter(|numbers| numbers.len() == fields));
        }
        possible.into_iter().all_equal_value().ok()
    }
}

fn holds(wide: &ColumnType, narrow: &ColumnType) -> bool {
    wide == narrow || (narrow.widens_to(wide) && !narrow.is("real") && !narrow.is("character"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(numbers: &[i16], width: i16) -> Layout {
        let types = numbers.iter().map(|number| (*number, ColumnType::new("text"))).collect();
        Layout { types, width, orders: BTreeMap::new() }
    }

    #[test]
    fn an_image_is_placed_by_its_length_unless_that_fits_two_layouts() {
        let fields = |now: Layout, count| now.fields(&layout(&[1, 2, 3], 3), "", false, Some(count));
        assert_eq!(fields(layout(&[1, 3], 3), 3), Some(vec![1, 2, 3]));
        assert_eq!(fields(layout(&[1, 3], 3), 2), Some(vec![1, 3]));
        assert_eq!(fields(layout(&[1, 2, 3, 4, 5], 5), 4), Some(vec![1, 2, 3, 4]));
        assert_eq!(fields(layout(&[1], 3), 2), None);
        assert_eq!(fields(layout(&[1, 3, 4], 4), 3), None);
    }
}
