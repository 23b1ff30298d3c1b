//! The only way that a name, a value or a user's fragment gets into SQL text.

pub mod binary;
mod column_type;
pub mod fragment;
mod layout;
mod name;
mod predicate;
mod text;
pub mod uptime;
pub mod windows;
mod zone;

pub use column_type::{Axis, ColumnType};
pub(crate) use layout::render;
pub use layout::{fill, lines, wrapped};
pub use name::{MAX_NAME_BYTES, TableName, cut_name, derived_name, find_name, ident};
pub use predicate::{Predicate, Terms};
pub(crate) use predicate::{all, any};
pub use text::{built, comment, literal, value};
pub use zone::Zone;
