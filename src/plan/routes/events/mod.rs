//! The route `Events`. Every event is remembered, and a key's versions are worked out afresh from all of its events.

mod adopt;
mod changes;
mod dropped;
mod edit;
mod news;
mod pairing;
mod redate;
mod relations;
mod store;
mod timeline;
mod unread;

pub use changes::{changes, complete_recipe};
pub use store::alter_store;
