//! All talk with a source.
