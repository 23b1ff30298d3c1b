//! The `siltline` schema of the warehouse.
