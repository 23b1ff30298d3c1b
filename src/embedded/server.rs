//! Creating, starting and stopping the private server.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions};
use tempfile::TempDir;

use super::account::Account;
use super::binaries;
use crate::sql::ident;

const USER: &str = "siltline";
/// With no TCP listener, this only names the socket.
const PORT: u16 = 5432;
/// The system's limit on a socket's path, less the socket's own name.
const MAX_SOCKET_FOLDER_BYTES: usize = 85;
/// How long the server of a killed siltline may take to stop.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
const LOCALE: &str = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };
const SETTINGS: &str = "
timezone = 'UTC'
shared_buffers = 256MB
max_wal_size = 4GB
";

/// Stopped when dropped.
pub struct Server {
    socket_folder: PathBuf,
    /// Stops the server when its input closes, so also when this process is killed.
    janitor: Child,
    _short_folder: Option<TempDir>,
}

pub fn default_folder() -> Result<PathBuf> {
    // The account that stands in for root could not enter root's home.
    if nix::unistd::geteuid().is_root() {
        return Ok("/var/lib/siltline".into());
    }
    let data_home = std::env::var_os("XDG_DATA_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let data_home = data_home.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    Ok(data_home.context("there is no home folder to keep data in; give --data-dir")?.join("siltline"))
}

/// A database of the server in `folder`, if another process is running that.
pub fn running(folder: &Path, database: &str) -> Option<PgConnectOptions> {
    let is_held = matches!(File::open(folder.join("lock")).ok()?.try_lock(), Err(TryLockError::WouldBlock));
    let pid_file = fs::read_to_string(folder.join("postgres/postmaster.pid")).ok().filter(|_| is_held)?;
    let socket_folder = pid_file.lines().nth(4)?;
    Some(login(Path::new(socket_folder)).database(database))
}

fn login(socket_folder: &Path) -> PgConnectOptions {
    PgConnectOptions::new_without_pgpass().socket(socket_folder).port(PORT).username(USER)
}

impl Server {
    /// Starts the server kept in `folder`, creating it if need be. `pg_bin` overrides the search for PostgreSQL.
    pub fn start(folder: &Path, pg_bin: Option<&Path>, options: &str) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot create the data folder {}", folder.display()))?;
        let folder = folder.canonicalize()?;
        let lock = lock(&folder)?;
        let data = folder.join("postgres");
        let bin = binaries::find(pg_bin, &data)?;
        let account = Account::for_data(&data)?;
        account.admit_to(&folder)?;
        if !data.exists() {
            create(&data, &bin, &account)?;
        }

        let too_long = data.as_os_str().len() > MAX_SOCKET_FOLDER_BYTES;
        let short_folder = too_long.then(|| account.private_folder(Path::new("/tmp"))).transpose()?;
        let socket_folder = short_folder.as_ref().map_or(&*data, TempDir::path).to_owned();
        let mut start = account.command(bin.join("pg_ctl"), &data);
        // pg_ctl hands its options to a shell, which is safe from the folder's name only if that is in a variable.
        start.env("SOCKETS", format!("\"{}\"", socket_folder.to_string_lossy().replace('"', "\"\"")));
        start.args(["start", "--wait", "--timeout=3600", "--pgdata=.", "--log=server.log", "--options"]);
        start.arg(format!("-p {PORT} {options} -c listen_addresses= -k \"$SOCKETS\""));
        succeed(start).with_context(|| {
            let log = fs::read_to_string(data.join("server.log")).unwrap_or_default();
            let last_lines = &log[log.rmatch_indices('\n').nth(4).map_or(0, |(index, _)| index)..];
            format!("PostgreSQL did not start in {}. Its log ends:\n{}\n", data.display(), last_lines.trim())
        })?;

        let mut janitor = account.command("/bin/sh", &data);
        janitor.args(["-c", r#"read -r _; "$0" stop --pgdata=. --mode=fast --timeout=3600 >/dev/null"#]);
        // As its output, the lock stays held until the server has stopped.
        janitor.arg(bin.join("pg_ctl")).stdin(Stdio::piped()).stdout(lock).stderr(Stdio::null()).process_group(0);
        Ok(Self { socket_folder, janitor: janitor.spawn()?, _short_folder: short_folder })
    }

    /// Creates the database if it is missing.
    pub async fn database(&self, name: &str) -> Result<PgConnectOptions> {
        let server = login(&self.socket_folder);
        let mut connection = server.clone().database("postgres").connect().await?;
        let found = sqlx::query("SELECT FROM pg_database WHERE datname = $1").bind(name);
        if found.fetch_optional(&mut connection).await?.is_none() {
            sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {}", ident(name)))).execute(&mut connection).await?;
        }
        Ok(server.database(name))
    }

    /// A URL that psql and siltline both take.
    pub fn url(&self, database: &str) -> String {
        let folder = percent_encode(self.socket_folder.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC).to_string();
        let folder = folder.replace("%2F", "/").replace("%2D", "-").replace("%2E", ".");
        format!("postgres://{USER}@localhost:{PORT}/{database}?host={folder}")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes the janitor's input.
        self.janitor.wait().ok();
    }
}

fn lock(folder: &Path) -> Result<File> {
    let path = folder.join("lock");
    let file = File::options().create(true).append(true).open(&path);
    let file = file.with_context(|| format!("cannot write {}", path.display()))?;
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(Duration::from_millis(50));
            }
            Err(TryLockError::WouldBlock) => {
                bail!("another siltline is using {}; stop it, or give another --data-dir", folder.display())
            }
            Err(TryLockError::Error(cause)) => return Err(cause).context(format!("cannot lock {}", path.display())),
        }
    }
}

/// Builds the cluster beside its place, so that an interrupted start leaves no half of one.
fn create(data: &Path, bin: &Path, account: &Account) -> Result<()> {
    let draft = account.private_folder(data.parent().expect("the data folder"))?;
    let mut initdb = account.command(bin.join("initdb"), draft.path());
    initdb.args(["--auth=trust", "--encoding=UTF8", "--locale", LOCALE, "--username", USER]).arg(draft.path());
    succeed(initdb).context("cannot create the private PostgreSQL")?;
    File::options().append(true).open(draft.path().join("postgresql.conf"))?.write_all(SETTINGS.as_bytes())?;
    Ok(fs::rename(draft.keep(), data)?)
}

fn succeed(mut command: Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
