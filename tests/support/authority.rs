//! A certificate authority, and the one certificate that it has issued, for `localhost`.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::cluster::{as_owner, hand_over};

pub struct Authority(TempDir);

impl Authority {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        hand_over(folder.path());
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
        let authority = "-subj /CN=authority -keyout ca.key -out ca.crt";
        let server = "-subj /CN=localhost -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
                      -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
        for subject in [authority, server] {
            let mut openssl = as_owner(Command::new("openssl"), folder.path());
            let output = openssl.args(request.split_whitespace()).args(subject.split_whitespace()).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        Self(folder)
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().join("ca.crt")
    }

    pub fn certificate(&self) -> PathBuf {
        self.0.path().join("server.crt")
    }

    pub fn key(&self) -> PathBuf {
        self.0.path().join("server.key")
    }
}
