//! What most tests start from.

use std::ops::Deref;

use super::{Cluster, Daemon, Db, Launch, Run, siltline};

/// A fresh source, known to the daemon as `src`, and a fresh warehouse. Dereferences to the daemon and its API.
pub struct Rig {
    pub daemon: Daemon,
    pub source: Db,
    pub warehouse: Db,
}

impl Rig {
    #[track_caller]
    pub fn new() -> Self {
        Self::with(|launch| launch)
    }

    /// Lets the test add arguments and variables.
    #[track_caller]
    pub fn with(adjust: impl FnOnce(Launch) -> Launch) -> Self {
        Self::on(Cluster::shared().database(), Cluster::shared().database(), adjust)
    }

    #[track_caller]
    pub fn on(source: Db, warehouse: Db, adjust: impl FnOnce(Launch) -> Launch) -> Self {
        let daemon = adjust(Launch::serve(warehouse.url())).start();
        daemon.connection("src", source.url());
        Self { daemon, source, warehouse }
    }

    /// A further daemon on the same catalog, to be started.
    pub fn another(&self) -> Launch {
        Launch::serve(self.warehouse.url())
    }

    /// Makes a token named after its role, and gives its secret.
    pub fn token(&self, role: &str) -> String {
        self.token_command(&["create", role, "--role", role]).trim().to_owned()
    }

    #[track_caller]
    pub fn token_command(&self, args: &[&str]) -> String {
        let output = siltline().arg("token").args(args).env("DATABASE_URL", self.warehouse.url()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// What a DBA would run to install the job's triggers.
    #[track_caller]
    pub fn capture_script(&self, job: &str) -> String {
        self.statement(job, "install_capture")
    }

    /// The SQL of one of the next run's statements.
    #[track_caller]
    pub fn statement(&self, job: &str, name: &str) -> String {
        let statements = self.get(&format!("/v1/jobs/{job}/sql")).ok()["statements"].take();
        let script = statements.as_array().unwrap().iter().find(|statement| statement["name"] == name);
        script.unwrap()["sql"].as_str().unwrap().to_owned()
    }

    /// One column of the rows that a run has rejected.
    #[track_caller]
    pub fn rejected(&self, run: &Run, column: &str) -> Vec<String> {
        let rejects = self.get(&format!("/v1/runs/{}/rejects", run.id())).items();
        let mut values: Vec<_> =
            rejects.iter().map(|reject| reject["row"][column].to_string().trim_matches('"').to_owned()).collect();
        values.sort();
        values
    }

    /// Asserts that the two queries give the same rows, in any order, and at least one.
    #[track_caller]
    pub fn same(&self, in_warehouse: &str, in_source: &str) {
        let (mut loaded, mut wanted) = (self.warehouse.rows(in_warehouse), self.source.rows(in_source));
        assert!(!wanted.is_empty(), "no rows from {in_source}");
        loaded.sort();
        wanted.sort();
        assert_eq!(loaded, wanted, "{in_warehouse}");
    }
}

impl Deref for Rig {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}
