//! Jobs compiled to SQL.
