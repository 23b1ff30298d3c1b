//! Throwaway MariaDB or MySQL servers on loopback, and connections to them that speak in text.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};

use itertools::Itertools;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Row};
use url::Url;

use super::cluster::{as_owner, hand_over, unused_port};
use super::{RUNTIME, wait_until};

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
    janitor: Child,
}

impl MySqlServer {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<MySqlServer> = LazyLock::new(|| MySqlServer::new(&[]));
        &SHARED
    }

    /// A private server, with further options. Fences see the whole server, so only here are they undisturbed.
    pub fn new(options: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("siltline-mysql-").tempdir().unwrap().keep();
        hand_over(&folder);
        let server = program("mariadbd").or_else(|| program("mysqld"));
        let server = server.expect("neither MariaDB nor MySQL is installed: run scripts/test, or set MYSQL_BIN");
        let place = ["--no-defaults".to_owned(), format!("--datadir={}/data", folder.display())];
        let place = place.into_iter().chain([format!("--tmpdir={}", folder.display())]).collect_vec();
        initialise(&server, &folder, &place);
        let port = unused_port();
        let janitor = as_owner(Command::new("sh"), &folder)
            .args(["-c", r#""$@" & read -r _; kill -9 $!; wait; rm -rf "$0""#])
            .args([&folder, &server])
            .args(place)
            .args(SETTINGS)
            .args(options)
            .arg(format!("--port={port}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::create(folder.join("log")).unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        let server = Self { port, janitor };
        wait_until("the MySQL server to start", || server.connect("mysql").try_rows("select 1").is_ok());
        server
    }

    fn connect(&self, database: &str) -> MySqlDb {
        MySqlDb::connect(&format!("mysql://root@127.0.0.1:{}/{database}", self.port))
    }

    /// A fresh database, which lasts as long as the server.
    pub fn database(&self) -> MySqlDb {
        let name = format!("test_{:x}", rand::random::<u64>());
        self.connect("mysql").exec(&format!("create database {name}"));
        self.connect(&name)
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

pub struct MySqlDb {
    url: Url,
    connection: Mutex<Option<MySqlConnection>>,
}

impl MySqlDb {
    /// Connects at first use.
    pub fn connect(url: &str) -> Self {
        Self { url: url.parse().unwrap(), connection: Mutex::default() }
    }

    /// Another connection to the same database, such as for a transaction that stays open.
    pub fn session(&self) -> Self {
        Self::connect(self.url())
    }

    pub fn name(&self) -> &str {
        &self.url.path()[1..]
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// `login` is `user` or `user:password`.
    pub fn url_as(&self, login: &str) -> String {
        self.url().replacen("//root@", &format!("//{login}@"), 1)
    }

    /// The command-line client, logged in to this database.
    pub fn client(&self) -> Command {
        let mut client = Command::new(program("mariadb").or_else(|| program("mysql")).expect("a MySQL client"));
        let port = format!("--port={}", self.url.port().unwrap());
        client.args(["--no-defaults", "--host=127.0.0.1", &port, "--user=root", self.name()]);
        client
    }

    /// Runs any number of statements, in UTC. Rows come as the server prints them, joined by `|`, with `~` for NULL.
    pub fn try_rows(&self, sql: &str) -> sqlx::Result<Vec<String>> {
        let mut slot = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let rows = RUNTIME.block_on(async {
            let connection = match &mut *slot {
                Some(connection) => connection,
                None => slot.insert(MySqlConnectOptions::from_url(&self.url)?.connect().await?),
            };
            sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await
        });
        Ok(rows?.iter().map(line).collect())
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(fault) => panic!("{fault}\nin: {sql}"),
        }
    }

    #[track_caller]
    pub fn exec(&self, sql: &str) {
        self.rows(sql);
    }

    /// Polls until the query gives these rows.
    #[track_caller]
    pub fn await_rows(&self, sql: &str, rows: &[&str]) {
        wait_until(&format!("{rows:?} from {sql}"), || self.rows(sql) == rows);
    }
}

fn line(row: &MySqlRow) -> String {
    (0..row.len()).map(|column| row.try_get_unchecked::<Option<&str>, _>(column).unwrap().unwrap_or("~")).join("|")
}

impl Drop for MySqlDb {
    fn drop(&mut self) {
        let _context = RUNTIME.enter();
        self.connection.get_mut().unwrap_or_else(PoisonError::into_inner).take();
    }
}
