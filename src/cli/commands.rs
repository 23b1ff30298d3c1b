//! The commands, and the entry point that picks one.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};

use super::client::{Client, Remote};
use super::output::{self, Reported};
use super::{apply, connections, demo, erase, history, init, jobs, man, project, run, runs, serve, tokens, warehouse};

/// Loads a PostgreSQL warehouse: slowly changing dimensions as SQL you can read
#[derive(Parser)]
#[command(name = "siltline", version, after_help = "New here? Try `siltline demo`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon. The warehouse is DATABASE_URL, or else a private PostgreSQL
    Serve(serve::Serve),
    /// Load a sample shop into a sample warehouse, change it and load it again
    Demo(demo::Demo),
    /// Print jobs suggested from tables' keys, columns and indexes
    Init(Asking<init::Init>),
    /// Check and save the connections and jobs of project files
    Apply(Asking<apply::Apply>),
    /// List the connections, or test or delete one
    Connections(Asking<connections::Connections>),
    /// List the jobs, or show one
    Jobs(Asking<jobs::Show>),
    /// Run jobs and wait for them
    Run(Asking<run::Load>),
    /// List runs, or show one
    Runs(Asking<runs::Show>),
    /// Print the SQL of a job's next run, or of a past run
    Sql(Asking<runs::Sql>),
    /// Show one key's versions, and what changed between them
    History(Asking<history::History>),
    /// List the rows that a run set aside
    Rejects(Asking<runs::Id>),
    /// Compare targets with their sources, writing nothing
    Verify(Asking<run::Selection>),
    /// Undo a run
    Revert(Asking<runs::Id>),
    /// Take keys, or some of their columns, out of all history, for good
    Erase(Asking<erase::Keys>),
    /// Let later loads bring erased keys again
    Unerase(Asking<erase::Lifting>),
    /// Stop a run that is queued or in progress
    Cancel(Asking<runs::Id>),
    /// Keep jobs from starting runs by themselves
    Pause(Asking<jobs::Names>),
    /// Let paused jobs start runs again
    Resume(Asking<jobs::Names>),
    /// Delete jobs, keeping their targets and runs
    Delete(Asking<jobs::Names>),
    /// Make, list and revoke tokens, directly in the catalog
    Token(tokens::Tokens),
    /// Print a JSON Schema of the project file, for an editor
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write a manual page for each command into a folder
    Man(man::Man),
}

/// A command that asks a daemon.
#[derive(Args)]
struct Asking<T: Args> {
    #[command(flatten)]
    what: T,
    #[command(flatten)]
    remote: Remote,
}

impl<T: Args> Asking<T> {
    async fn with(self, command: impl AsyncFnOnce(&Client, T) -> Result<()>) -> Result<()> {
        let client = Client::new(self.remote)?;
        command(&client, self.what).await.map_err(|error| client.output.failure(error))
    }
}

/// Runs the `siltline` command line on this process's arguments. Call it before any thread is started.
pub fn main() -> ExitCode {
    let Err(error) = execute(Cli::parse().command) else { return ExitCode::SUCCESS };
    if !error.is::<Reported>() {
        output::complain(&error);
    }
    ExitCode::FAILURE
}

fn execute(command: Command) -> Result<()> {
    let given = matches!(command, Command::Serve(_) | Command::Token(_)).then(warehouse::given).transpose()?.flatten();
    // The driver fills the gaps of every URL from these, so the warehouse's password would reach the sources.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::remove_var(name) };
    }
    if matches!(command, Command::Serve(_) | Command::Demo(_) | Command::Token(_)) {
        // SAFETY: no other thread exists yet.
        unsafe { crate::wire::roots::set_aside() };
    }
    #[allow(deprecated, reason = "the other provider is a long C build")]
    rustls::crypto::ring::default_provider().install_default().ok();

    tokio::runtime::Runtime::new()?.block_on(async {
        match command {
            Command::Serve(options) => serve::serve(options, given).await,
            Command::Demo(options) => demo::demo(options).await,
            Command::Init(ask) => ask.with(init::init).await,
            Command::Apply(ask) => ask.with(apply::apply).await,
            Command::Connections(ask) => ask.with(connections::manage).await,
            Command::Jobs(ask) => ask.with(jobs::show).await,
            Command::Run(ask) => ask.with(run::load).await,
            Command::Runs(ask) => ask.with(runs::show).await,
            Command::Sql(ask) => ask.with(runs::sql).await,
            Command::History(ask) => ask.with(history::show).await,
            Command::Rejects(ask) => ask.with(runs::rejects).await,
            Command::Verify(ask) => ask.with(run::verify).await,
            Command::Revert(ask) => ask.with(run::revert).await,
            Command::Erase(ask) => ask.with(erase::erase).await,
            Command::Unerase(ask) => ask.with(erase::unerase).await,
            Command::Cancel(ask) => ask.with(run::cancel).await,
            Command::Pause(ask) => ask.with(jobs::pause).await,
            Command::Resume(ask) => ask.with(jobs::resume).await,
            Command::Delete(ask) => ask.with(jobs::delete).await,
            Command::Token(options) => tokens::manage(options, given).await,
            Command::Schema => output::print(&format!("{:#}", project::schema::schema())),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "siltline", &mut script);
                output::print(&String::from_utf8(script)?)
            }
            Command::Man(options) => man::write(options, Cli::command()),
        }
    })
}
