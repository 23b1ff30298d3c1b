//! The running service: start-up, the workers and duties that it keeps going, and shutdown.

mod continuous;
mod delivery;
mod duties;
mod lifecycle;
mod lineage;
mod logging;
mod patience;
mod scheduler;
mod settings;
mod streams;
mod warehouse;
mod webhooks;
mod worker;

pub use lifecycle::Daemon;
pub use lineage::collector::LineageSettings;
pub use logging::init_logging;
pub use settings::{LogFormat, Settings};
pub use warehouse::reach;
