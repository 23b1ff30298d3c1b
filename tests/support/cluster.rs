//! Throwaway PostgreSQL servers on loopback.

use std::fs::{self, OpenOptions, Permissions};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use nix::unistd::{User, geteuid};

use super::{Authority, Db};

const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
max_connections = 500
max_prepared_transactions = 20
fsync = off
full_page_writes = off
timezone = 'UTC'
";

const LOGICAL: &str =
    "wal_level = logical\nmax_slot_wal_keep_size = 1GB\nmax_replication_slots = 100\nmax_wal_senders = 100";

/// `PG_BIN`, else the newest of Debian's versions, else the folder of the `initdb` on the `PATH`.
pub fn postgres_bin() -> PathBuf {
    if let Some(folder) = std::env::var_os("PG_BIN") {
        return folder.into();
    }
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let has_server = |folder: &PathBuf| folder.join("initdb").exists();
    let debian = versions.map(|version| version.path().join("bin")).filter(has_server).max();
    let on_path = || std::env::split_paths(&std::env::var_os("PATH")?).find(has_server);
    debian.or_else(on_path).expect("PostgreSQL is not installed: run scripts/test, or set PG_BIN")
}

pub struct Cluster {
    pub port: u16,
    bin: PathBuf,
    folder: PathBuf,
    /// Stops the server and removes its folder when its input closes, so also if the tests are killed.
    janitor: Child,
}

impl Cluster {
    /// The server of every test that needs none of its own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(Cluster::new);
        &SHARED
    }

    /// A private server, for a test that stops or reconfigures it.
    pub fn new() -> Self {
        Self::of(postgres_bin(), "")
    }

    /// A private server that is ready for `replication`.
    pub fn logical() -> Self {
        Self::of(postgres_bin(), LOGICAL)
    }

    /// A shared one. A new slot waits for every open transaction of its server, so none may stay open here.
    pub fn shared_logical() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(Cluster::logical);
        &SHARED
    }

    /// The same of the version in `NEWER_PG_BIN`.
    pub fn newer() -> Self {
        Self::of(std::env::var_os("NEWER_PG_BIN").expect("NEWER_PG_BIN is not set").into(), LOGICAL)
    }

    fn of(bin: PathBuf, settings: &str) -> Self {
        let cluster = Self::empty(bin);
        cluster.tool("initdb", &["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]);
        cluster.configure(&format!("{SETTINGS}{settings}\nport = {}", cluster.port));
        cluster.start();
        cluster
    }

    /// A streaming standby of this server.
    pub fn standby(&self) -> Self {
        let standby = Self::empty(self.bin.clone());
        standby.tool("pg_basebackup", &["-D", "data", "-d", &self.url("postgres"), "-R", "-N", "-c", "fast"]);
        standby.configure(&format!("port = {}", standby.port));
        standby.start();
        standby
    }

    fn empty(bin: PathBuf) -> Self {
        let folder = tempfile::Builder::new().prefix("siltline-pg-").tempdir().unwrap().keep();
        hand_over(&folder);
        let janitor = as_owner(Command::new("sh"), &folder)
            .args(["-c", r#"read -r _; "$0" -D data -m immediate stop; rm -rf "$1""#])
            .args([&bin.join("pg_ctl"), &folder])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        Self { port: unused_port(), bin, folder, janitor }
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }

    /// A fresh database, dropped with the value.
    pub fn database(&self) -> Db {
        Db::create(&self.url("postgres"))
    }

    /// A connection to a database that exists.
    pub fn session(&self, database: &str) -> Db {
        Db::connect(&self.url(database))
    }

    pub fn start(&self) {
        self.tool("pg_ctl", &["-D", "data", "-l", "log", "-w", "start"]);
    }

    pub fn stop(&self) {
        self.tool("pg_ctl", &["-D", "data", "-m", "fast", "-w", "stop"]);
    }

    /// Stops without a checkpoint, as a power cut would.
    pub fn crash(&self) {
        self.tool("pg_ctl", &["-D", "data", "-m", "immediate", "-w", "stop"]);
    }

    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// Takes a base backup of the running server.
    pub fn back_up(&self) {
        self.tool("pg_basebackup", &["-D", "backup", "-d", &self.url("postgres"), "-N", "-c", "fast"]);
    }

    /// Copies the files of the stopped server instead, so that no recovery follows a restore.
    pub fn back_up_cold(&self) {
        self.stop();
        let mut copy = Command::new("cp");
        copy.args(["-Rp", "data", "backup"]);
        self.succeed(copy);
        self.start();
    }

    /// Goes back to the backup, on the same timeline.
    pub fn restore(&self) {
        self.crash();
        fs::remove_dir_all(self.folder.join("data")).unwrap();
        fs::rename(self.folder.join("backup"), self.folder.join("data")).unwrap();
        self.start();
    }

    pub fn promote(&self) {
        self.tool("pg_ctl", &["-D", "data", "-w", "promote"]);
    }

    /// Adds lines to `postgresql.conf`, for the next start.
    pub fn configure(&self, settings: &str) {
        let mut file = OpenOptions::new().append(true).open(self.folder.join("data/postgresql.conf")).unwrap();
        writeln!(file, "{settings}").unwrap();
    }

    /// Replaces a file of the data folder, such as `pg_hba.conf`.
    pub fn write(&self, name: &str, contents: &str) {
        let path = self.folder.join("data").join(name);
        fs::write(&path, contents).unwrap();
        hand_over(&path);
    }

    /// Restarts accepting TLS alone, as `localhost`, and returns the certificate of the authority to trust.
    pub fn require_tls(&self) -> PathBuf {
        let authority = Authority::new();
        for (name, file) in
            [("server.crt", authority.certificate()), ("server.key", authority.key()), ("ca.crt", authority.root())]
        {
            self.write(name, &fs::read_to_string(file).unwrap());
        }
        self.configure("ssl = on");
        self.write("pg_hba.conf", "hostssl all all 127.0.0.1/32 trust\n");
        self.restart();
        self.folder.join("data/ca.crt")
    }

    /// Restarts with a Unix socket too, and returns its folder.
    pub fn open_socket(&self) -> &Path {
        self.configure(&format!("unix_socket_directories = '{}'", self.folder.display()));
        self.restart();
        &self.folder
    }

    /// Restarts with a locale such as `ja_JP.UTF-8`, which Linux may have only as a source file.
    pub fn add_locale(&self, name: &str) {
        if cfg!(target_os = "linux") {
            let ((language, charmap), folder) = (name.split_once('.').unwrap(), self.folder.join("locales"));
            fs::create_dir(&folder).unwrap();
            hand_over(&folder);
            let mut compile = Command::new("localedef");
            compile.args(["-i", language, "-f", charmap]).arg(folder.join(name));
            self.succeed(compile);
            self.restart();
        }
    }

    /// The postmaster's.
    pub fn pid(&self) -> String {
        fs::read_to_string(self.folder.join("data/postmaster.pid")).unwrap().lines().next().unwrap().to_owned()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap_or_default()
    }

    fn tool(&self, name: &str, args: &[&str]) {
        let mut command = Command::new(self.bin.join(name));
        command.args(args);
        if self.folder.join("locales").exists() {
            command.env("LOCPATH", self.folder.join("locales"));
        }
        self.succeed(command);
    }

    fn succeed(&self, command: Command) {
        let mut command = as_owner(command, &self.folder);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {}{}", String::from_utf8_lossy(&output.stderr), self.log());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes the janitor's input.
        self.janitor.wait().ok();
    }
}

/// Below the range that outgoing connections draw from, so that none takes it while the server is stopped.
pub fn unused_port() -> u16 {
    let mut candidates = std::iter::repeat_with(|| rand::random_range(15_000..32_000));
    candidates.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// PostgreSQL refuses to run as root.
fn stand_in() -> Option<User> {
    geteuid().is_root().then(|| User::from_name("nobody").unwrap().expect("the user `nobody`"))
}

pub(super) fn hand_over(path: &Path) {
    fs::set_permissions(path, Permissions::from_mode(0o700)).unwrap();
    if let Some(user) = stand_in() {
        chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw())).unwrap();
    }
}

pub(super) fn as_owner(mut command: Command, folder: &Path) -> Command {
    command.current_dir(folder);
    if let Some(user) = stand_in() {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    command
}
