//! The command line, as a user's shell sees it.

mod applying;
mod manual;
mod private_server;
mod projects;
mod running;
mod suggesting;
mod taking_over;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Daemon, assert_contains};

/// What a command printed, and how it ended.
struct Ended {
    code: Option<i32>,
    out: String,
    err: String,
}

fn execute(mut command: Command, input: &str) -> Ended {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that takes no input may be gone already.
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ended { code: output.status.code(), out, err }
}

/// `line` is split at spaces.
fn cli(daemon: &Daemon, line: &str) -> Ended {
    piped(daemon, line, "")
}

fn piped(daemon: &Daemon, line: &str, input: &str) -> Ended {
    execute(daemon.cli(&line.split(' ').collect::<Vec<_>>()), input)
}

impl Ended {
    #[track_caller]
    fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn failed(self) -> Self {
        assert_eq!(self.code, Some(1), "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert_contains(&format!("{}{}", self.out, self.err), text);
        self
    }

    /// With `--json`, each line is one.
    #[track_caller]
    fn documents(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }
}
