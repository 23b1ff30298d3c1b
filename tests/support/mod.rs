//! Servers and daemons for tests. Everything here blocks, panics on a fault and can be shared between threads.
// Each helper serves some tests, and the rig as a whole is kept regular rather than minimal.
#![allow(dead_code, unused_imports)]

mod api;
mod authority;
mod browser;
mod bucket;
mod cluster;
mod daemon;
mod database;
mod gate;
mod history;
mod link;
mod mysql;
mod pooler;
mod postgres;
mod rig;
mod run;
mod traces;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use api::{Api, Reply, Request};
pub use authority::Authority;
pub use browser::{Browser, ENTER, TAB};
pub use bucket::Bucket;
pub use cluster::{Cluster, postgres_bin, unused_port};
pub use daemon::{Daemon, Launch, siltline};
pub use database::{Database, Driver};
pub use gate::Gate;
pub use history::Bookkeeping;
pub use link::Link;
pub use mysql::{MySqlDb, MySqlServer};
pub use nix::sys::signal::Signal;
pub use pooler::Pooler;
pub use postgres::Db;
pub use rig::Rig;
pub use run::Run;
use tokio::runtime::Runtime;

/// Generous, because it only bounds a test that is failing anyway.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// For tests that spawn a task, such as a server that receives webhooks.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    #[allow(deprecated, reason = "the other provider is a long C build")]
    rustls::crypto::ring::default_provider().install_default().expect("the first provider");
    Runtime::new().expect("a runtime")
});

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// YAML text as JSON. The text may be indented, and a mapping on one line needs no outer braces.
#[track_caller]
pub fn yaml(text: &str) -> serde_json::Value {
    let one_line = !text.contains('\n') && !text.starts_with(['{', '[']);
    let text = if one_line { format!("{{{text}}}") } else { text.to_owned() };
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_str_with_options(&text, options)
        .unwrap_or_else(|mistake| panic!("bad YAML in a test: {mistake}"))
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

/// The fenced blocks of a page of the manual that are in this language.
#[track_caller]
pub fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("{}/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    let blocks: Vec<_> =
        fenced.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect();
    assert!(!blocks.is_empty(), "{page} has no {language} block");
    blocks
}
