//! A column that the job loads.

use crate::model::layout::Role;
use crate::model::shape::Column;

#[derive(Clone)]
pub struct Field {
    /// As the target has it.
    pub column: Column,
    /// As the transform gives it.
    pub given: Column,
    pub role: Role,
    /// The role under which the target's rows got their values. `None` if they have none yet.
    pub stored_as: Option<Role>,
    pub fill: Fill,
    /// The earlier run that filled it, unless this one does.
    pub filled_by: Option<i64>,
    /// `scd3`: where its old value goes.
    pub previous: Option<Column>,
}

/// Whether the target's current rows hold a column's latest values. Where not, a difference is no change.
#[derive(Clone, Copy, PartialEq)]
pub enum Fill {
    Done,
    /// It is new to the target, or to `track`. A read of everything fills it.
    Due,
    /// The run that filled it had rejected some keys, which are filled as they load.
    Partial,
}

impl Field {
    /// `expression`, a value of the given type, in the target's.
    pub fn cast(&self, expression: &str) -> String {
        self.column.ty.cast(expression, &self.given.ty)
    }

    pub fn cast_may_fail(&self) -> bool {
        let (from, to) = (&self.given.ty, &self.column.ty);
        !(from == to
            || from.widens_to(to)
            || to.is_text()
            || from.is("boolean")
            || to.is("boolean") && from.is_number())
    }

    /// As `cast`, for a row that may not be loaded: a value that the target cannot hold becomes NULL.
    pub fn try_cast(&self, expression: &str) -> String {
        match self.cast_may_fail() {
            true => self.cast(&format!("siltline.try_cast({expression}, NULL::{})", self.column.ty)),
            false => self.cast(expression),
        }
    }

    pub fn is_as_given(&self) -> bool {
        self.column.name == self.given.name && self.column.ty == self.given.ty
    }

    /// It has held values all along, but their changes count only from now.
    pub fn is_newly_tracked(&self) -> bool {
        self.role == Role::Tracked && self.fill == Fill::Due && self.stored_as.is_some()
    }

    /// Whether rows that have not changed may still need a value in it.
    pub fn is_unfilled(&self) -> bool {
        self.fill == Fill::Due || self.is_newly_overwritten()
    }

    /// A key's versions may still differ in it.
    pub fn is_newly_overwritten(&self) -> bool {
        self.role == Role::Overwritten && self.stored_as != Some(Role::Overwritten)
    }
}
