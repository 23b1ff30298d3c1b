//! What loads do to tables.
