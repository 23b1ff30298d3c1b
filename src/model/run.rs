//! A run as the catalog records it.
