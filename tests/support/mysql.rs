//! Throwaway MariaDB or MySQL servers on loopback, and connections to them that speak in text.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use itertools::Itertools;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection};
use sqlx::{AssertSqlSafe, ConnectOptions};
use url::Url;

use super::cluster::{as_owner, hand_over, unused_port};
use super::database::{Database, Driver, line};
use super::wait_until;

const SETTINGS: [&str; 9] = [
    "--bind-address=127.0.0.1",
    "--socket=socket",
    "--max-connections=500",
    "--innodb-flush-log-at-trx-commit=0",
    "--sync-binlog=0",
    "--character-set-server=utf8mb4",
    "--log-bin-trust-function-creators",
    // Far from UTC, to show up whatever leans on the server's zone.
    "--default-time-zone=-07:00",
    "--loose-mysqlx=off",
];

/// What `replication` asks for, and what keeps the log and the tables alike through a crash.
const LOGGING: [&str; 6] = [
    "--log-bin=binlog",
    "--server-id=1",
    "--binlog-format=ROW",
    "--binlog-row-metadata=FULL",
    "--innodb-flush-log-at-trx-commit=1",
    "--sync-binlog=1",
];

const JANITOR: &str = r#"
    while :; do
        "$@" >/dev/null &
        read -r between; kill -9 $!; wait
        [ -n "$between" ] || break
        eval "$between"; echo
    done
    rm -rf "$0""#;

/// The program `name` in `MYSQL_BIN` if that is set, else on the `PATH` or in `/usr/sbin`.
fn program(name: &str) -> Option<PathBuf> {
    let folders = match std::env::var_os("MYSQL_BIN") {
        Some(folder) => vec![folder.into()],
        None => std::env::split_paths(&std::env::var_os("PATH")?).chain(["/usr/sbin".into()]).collect(),
    };
    folders.into_iter().map(|folder: PathBuf| folder.join(name)).find(|path| path.exists())
}

pub struct MySqlServer {
    port: u16,
    /// Kills the server and removes its folder when its input closes, so also if the tests are killed.
    /// A line of input is a command to run between a kill and a new start.
    janitor: Child,
}

impl MySqlServer {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<MySqlServer> = LazyLock::new(|| MySqlServer::new(&[]));
        &SHARED
    }

    /// A private server that is ready for `replication`.
    pub fn logging() -> Self {
        Self::logging_with(&[])
    }

    pub fn logging_with(options: &[&str]) -> Self {
        Self::new(&[&LOGGING, options].concat())
    }

    /// A private server, with further options. Fences see the whole server, so only here are they undisturbed.
    pub fn new(options: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("siltline-mysql-").tempdir().unwrap().keep();
        hand_over(&folder);
        let server = program("mariadbd").or_else(|| program("mysqld"));
        let server = server.expect("neither MariaDB nor MySQL is installed: run scripts/test, or set MYSQL_BIN");
        let place = ["--no-defaults".to_owned(), format!("--datadir={}/data", folder.display())];
        let place = place.into_iter().chain([format!("--tmpdir={}", folder.display())]).collect_vec();
        // MySQL must be told this one from the first.
        let naming =
            options.iter().filter(|option| option.starts_with("--lower-case")).map(|option| option.to_string());
        initialise(&server, &folder, &place.iter().cloned().chain(naming).collect_vec());
        let port = unused_port();
        let janitor = as_owner(Command::new("sh"), &folder)
            // What `--default-time-zone=SYSTEM` then stands for.
            .env("TZ", "PST8")
            .args(["-c", JANITOR])
            .args([&folder, &server])
            .args(place)
            .args(SETTINGS)
            .args(options)
            .arg(format!("--port={port}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(folder.join("log")).unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        let server = Self { port, janitor };
        server.await_start();
        server
    }

    fn await_start(&self) {
        wait_until("the MySQL server to start", || self.connect("mysql").try_rows("select 1").is_ok());
    }

    /// Kills the server, runs a shell command beside its folder `data`, and starts it again.
    pub fn crash_and(&self, command: &str) {
        let copy = |pipe: BorrowedFd| File::from(pipe.try_clone_to_owned().unwrap());
        writeln!(copy(self.janitor.stdin.as_ref().unwrap().as_fd()), "{command}").unwrap();
        copy(self.janitor.stdout.as_ref().unwrap().as_fd()).read_exact(&mut [0]).unwrap();
        self.await_start();
    }

    /// Kills the server, copies its files and starts it again.
    pub fn crash_and_back_up(&self) {
        self.crash_and("cp -Rp data backup");
    }

    /// Leaves MariaDB's table definitions alone. As after a file system's snapshot, their times then show nothing.
    pub fn restore(&self) {
        self.crash_and(
            "find backup -name '*.frm' -delete; find data -type f ! -name '*.frm' -delete; cp -Rp backup/. data",
        );
    }

    /// Follows the server of `primary` from its beginning, and gives that database's copy.
    pub fn replicate(&self, primary: &MySqlDb) -> MySqlDb {
        let port = Url::parse(primary.url()).unwrap().port().unwrap();
        self.connect("mysql").exec(&match primary.is_mariadb() {
            true => format!("change master to master_host = '127.0.0.1', master_port = {port}, master_user = 'root'; start slave"),
            false => format!(
                "change replication source to source_host = '127.0.0.1', source_port = {port}, source_user = 'root'; start replica"
            ),
        });
        self.connect(primary.name())
    }

    fn connect(&self, database: &str) -> MySqlDb {
        MySqlDb::connect(&format!("mysql://root@127.0.0.1:{}/{database}", self.port))
    }

    /// A fresh database, which lasts as long as the server.
    pub fn database(&self) -> MySqlDb {
        self.connect("mysql").create_another()
    }
}

fn initialise(server: &Path, folder: &Path, place: &[String]) {
    let (program, options) = match program("mariadb-install-db") {
        Some(script) => (script, &["--auth-root-authentication-method=normal", "--skip-test-db"][..]),
        None => (server.to_owned(), &["--initialize-insecure"][..]),
    };
    let output = as_owner(Command::new(program), folder).args(place).args(options).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

impl Drop for MySqlServer {
    fn drop(&mut self) {
        // Waiting closes the janitor's input.
        self.janitor.wait().ok();
    }
}

pub type MySqlDb = Database<MySqlConnection>;

/// The driver's sessions are in UTC.
impl Driver for MySqlConnection {
    async fn open(url: &Url) -> sqlx::Result<Self> {
        MySqlConnectOptions::from_url(url)?.connect().await
    }

    async fn lines(&mut self, sql: &str) -> sqlx::Result<Vec<String>> {
        Ok(sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(self).await?.iter().map(line).collect())
    }
}

impl MySqlDb {
    pub fn is_mariadb(&self) -> bool {
        self.value("select version()").contains("MariaDB")
    }

    /// The command-line client, logged in to this database.
    pub fn client(&self) -> Command {
        let mut client = Command::new(program("mariadb").or_else(|| program("mysql")).expect("a MySQL client"));
        let port = format!("--port={}", Url::parse(self.url()).unwrap().port().unwrap());
        client.args(["--no-defaults", "--host=127.0.0.1", &port, "--user=root", self.name()]);
        client
    }
}
