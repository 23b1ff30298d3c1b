//! The route `Events`. Every event is remembered, and a key's versions are worked out afresh from all of its events.

mod changes;
mod news;
mod redate;
mod relations;
mod store;
mod timeline;

pub use changes::{changes, complete_recipe};
pub use store::alter_store;
