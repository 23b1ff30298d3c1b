//! A sample shop and its warehouse.
