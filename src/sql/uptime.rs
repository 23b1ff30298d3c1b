//! What shows that a PostgreSQL server has been restarted, or has recovered from a crash. Any role may ask.

pub const STARTED: &str = "extract(epoch FROM pg_postmaster_start_time())";
/// Recovery discards the statistics, also where a backend's crash leaves the postmaster running.
pub const RECOVERED: &str = "extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time())";
