//! What `replication` needs of a database: a stream of its committed changes, and where a snapshot lies in that stream.

mod driver;
mod feed;
mod intake;

pub use self::driver::{Horizon, Log, Resumption, Site, Stream, Survey};
pub use self::feed::{Feed, Wait};
pub use self::intake::{Intake, Value};
