//! All talk with the warehouse.
