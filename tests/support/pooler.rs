//! A throwaway PgBouncer in front of one database.

use std::fs;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use url::Url;

use super::cluster::{as_owner, hand_over, unused_port};
use super::{Db, postgres_bin, wait_until};

pub struct Pooler {
    pub url: String,
    /// Stops the pooler and removes its folder when its input closes, so also if the tests are killed.
    janitor: Child,
}

impl Pooler {
    /// All but `settings` are PgBouncer's defaults.
    pub fn new(db: &Db, settings: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("siltline-pg-pooler-").tempdir().unwrap().keep();
        hand_over(&folder);
        let (mut url, port) = (Url::parse(db.url()).unwrap(), unused_port());
        let configuration = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = trust\nauth_file = users\n{settings}\n",
            url.port().unwrap()
        );
        fs::write(folder.join("pool.ini"), configuration).unwrap();
        fs::write(folder.join("users"), "\"postgres\" \"\"\n").unwrap();
        let janitor = as_owner(Command::new("sh"), &folder)
            .args(["-c", r#"PATH=$PATH:/usr/sbin pgbouncer -q pool.ini & read -r _; kill -9 $!; wait; rm -rf "$0""#])
            .arg(&folder)
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        wait_until("PgBouncer to start", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        url.set_port(Some(port)).unwrap();
        Self { url: url.into(), janitor }
    }

    /// What an application that gives itself no name gets for `sql`.
    #[track_caller]
    pub fn ask(&self, sql: &str) -> String {
        let mut psql = Command::new(postgres_bin().join("psql"));
        let output = psql.args(["-XAtq", "-c", sql, &format!("{}?application_name=", self.url)]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        // Waiting closes the janitor's input.
        self.janitor.wait().ok();
    }
}
