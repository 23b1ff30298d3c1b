//! The built program, as a child process.

use std::fs::{self, File};
use std::ops::Deref;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::{Api, wait_for};

/// What the program prints, before its URL, once it takes requests.
const READY: &str = "Serving on ";

/// The program (`SILTLINE` names another build), untouched by the settings of whoever runs the tests.
pub fn siltline() -> Command {
    let mut command = Command::new(std::env::var_os("SILTLINE").unwrap_or(env!("CARGO_BIN_EXE_siltline").into()));
    for (name, _) in std::env::vars() {
        if name.starts_with("SILTLINE_")
            || name.starts_with("AWS_")
            || name.starts_with("OPENLINEAGE_")
            || ["DATABASE_URL", "RUST_LOG", "RUST_BACKTRACE"].contains(&&*name)
        {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null());
    command
}

/// How to start a daemon.
#[derive(Clone)]
pub struct Launch {
    args: Vec<String>,
    env: Vec<(String, String)>,
}

impl Launch {
    /// Any command that serves, on a port of the system's choice unless `--listen` is given.
    pub fn command(name: &str) -> Self {
        Self { args: vec![name.to_owned()], env: Vec::new() }
    }

    pub fn serve(warehouse_url: &str) -> Self {
        Self::command("serve").env("DATABASE_URL", warehouse_url)
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|arg| arg.to_string()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Returns once the daemon takes requests.
    #[track_caller]
    pub fn start(self) -> Daemon {
        let daemon = self.spawn();
        daemon.await_ready(0);
        daemon
    }

    /// Asserts that the daemon refuses to start, and gives what it printed.
    #[track_caller]
    pub fn refused(self) -> String {
        let daemon = self.spawn();
        assert!(!daemon.wait().success());
        daemon.logs()
    }

    /// Returns at once.
    pub fn spawn(self) -> Daemon {
        let log = NamedTempFile::new().unwrap();
        Daemon { process: Mutex::new(self.process(&log)), api: Api::default(), launch: self, log }
    }

    fn process(&self, log: &NamedTempFile) -> Child {
        let output = || File::options().append(true).open(log).unwrap();
        let mut command = siltline();
        command.args(&self.args).envs(self.env.clone()).stdout(output()).stderr(output());
        if !self.args.iter().any(|arg| arg == "--listen") {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        command.spawn().unwrap()
    }
}

/// Killed when dropped. Its log is printed if the test failed.
pub struct Daemon {
    launch: Launch,
    process: Mutex<Child>,
    log: NamedTempFile,
    api: Api,
}

impl Daemon {
    /// How long a run may take, where that is longer than any test's.
    pub fn allow_runs(&mut self, time: std::time::Duration) {
        self.api.patience = Some(time);
    }

    pub fn pid(&self) -> u32 {
        self.process().id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// `kill -9`.
    pub fn kill(&self) {
        let mut process = self.process();
        process.kill().unwrap();
        process.wait().unwrap();
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn stop(&self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.wait()
    }

    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        wait_for("the daemon to exit", || self.process().try_wait().unwrap())
    }

    /// Kills the daemon if it still runs, and starts it as before.
    #[track_caller]
    pub fn restart(&self) {
        self.kill();
        let starts = self.output().matches(READY).count();
        *self.process() = self.launch.process(&self.log);
        self.await_ready(starts);
    }

    /// All that it has printed, across restarts, but for the line that gives its URL.
    pub fn logs(&self) -> String {
        self.output().split_inclusive('\n').filter(|line| !line.starts_with(READY)).collect()
    }

    /// A client command aimed at this daemon.
    pub fn cli(&self, args: &[&str]) -> Command {
        let mut command = siltline();
        command.args(args).env("SILTLINE_URL", self.url());
        command
    }

    #[track_caller]
    fn await_ready(&self, earlier_starts: usize) {
        let url = wait_for("the daemon to start", || {
            assert!(self.process().try_wait().unwrap().is_none(), "the daemon exited");
            let output = self.output();
            Some(output.split(READY).nth(earlier_starts + 1)?.split_once('\n')?.0.to_owned())
        });
        *self.api.url.lock().unwrap() = url.replace("0.0.0.0", "127.0.0.1");
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    fn process(&self) -> MutexGuard<'_, Child> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Deref for Daemon {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.logs();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("The daemon's log ends:\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}
