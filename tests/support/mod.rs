//! Servers and daemons for tests.
