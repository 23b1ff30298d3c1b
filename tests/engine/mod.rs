//! What loads do to tables, seen through the daemon.

mod case;
mod citus;
mod concurrent_writers;
mod cookbook;
mod crashes;
mod events;
mod existing_tables;
mod first_loads;
mod history;
mod large_tables;
mod log_table;
mod lookups;
mod mistakes;
mod model;
mod mysql;
mod rehearsals;
mod restricted_sources;
mod revert;
mod schema_changes;
mod strategies;
mod summaries;
mod transforms;
mod trigger;
mod values;
mod watermark;
mod window;
