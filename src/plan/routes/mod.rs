//! Each `Route`, from the incoming rows to a `ChangeSet`.

mod census;
pub mod compare;
mod differences;
pub mod events;
pub mod first_load;
mod moved;
mod previous;
pub mod replace;
mod replay;
mod repointed;
