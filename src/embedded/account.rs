//! Who runs the private server. PostgreSQL refuses to run as root, so another account stands in for it.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, geteuid};
use tempfile::TempDir;

pub struct Account {
    stand_in: Option<User>,
}

impl Account {
    pub fn for_data(data: &Path) -> Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self { stand_in: None });
        }
        let user = match fs::metadata(data) {
            Ok(existing) => User::from_uid(existing.uid().into())?.filter(|owner| !owner.uid.is_root()),
            Err(_) => User::from_name("postgres")?.or(User::from_name("nobody")?),
        };
        let advice = || format!("PostgreSQL cannot run as root, and found no other account for {}", data.display());
        Ok(Self { stand_in: Some(user.with_context(advice)?) })
    }

    /// Lets the stand-in pass through `folder`. The folders above it are not ours to open.
    pub fn admit_to(&self, folder: &Path) -> Result<()> {
        let Some(user) = &self.stand_in else { return Ok(()) };
        let enters = || self.command("/bin/sh", folder).args(["-c", ":"]).status().is_ok();
        if !enters() {
            fs::set_permissions(folder, Permissions::from_mode(fs::metadata(folder)?.mode() | 0o011))?;
        }
        ensure!(
            enters(),
            "PostgreSQL cannot run as root, so it runs as `{}`, who may not enter the folders above {}; \
             give a --data-dir such as /var/lib/siltline",
            user.name,
            folder.display()
        );
        Ok(())
    }

    pub fn private_folder(&self, parent: &Path) -> Result<TempDir> {
        let folder = tempfile::Builder::new()
            .prefix("siltline-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        if let Some(user) = &self.stand_in {
            chown(&folder, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
        }
        Ok(folder)
    }

    /// The command sees none of the daemon's variables, which hold the sources' passwords.
    pub fn command(&self, program: impl AsRef<OsStr>, folder: &Path) -> Command {
        let mut command = Command::new(program);
        let kept = ["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.current_dir(folder).stdin(Stdio::null()).env_clear().envs(kept).env("LC_ALL", "C");
        if let Some(user) = &self.stand_in {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }
}
