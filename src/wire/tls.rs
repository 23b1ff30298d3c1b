//! Whether a connection is encrypted, and whose word is taken for the server.

use std::path::{Path, PathBuf};

use super::url::invalid;
use crate::error::Result;

/// As `sslrootcert`, the authorities that the operating system trusts.
const SYSTEM: &str = "system";

/// libpq's `sslmode`, from the weakest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// As the URL states it.
#[derive(Clone, Default)]
pub struct Tls {
    pub mode: Option<Mode>,
    pub root: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

pub enum Trust {
    Anyone,
    File(PathBuf),
    System,
}

impl Tls {
    /// Raises the mode to at least `least`.
    pub fn insist(&mut self, least: Mode) {
        self.mode = self.mode.max(Some(least));
    }

    fn trusts_system(&self) -> bool {
        self.root.as_deref() == Some(Path::new(SYSTEM))
    }

    pub fn check(&self) -> Result<()> {
        if self.certificate.is_some() != self.key.is_some() {
            return Err(invalid("give `sslcert` and `sslkey` together"));
        }
        // Anyone can have a public authority's certificate for a name of their own.
        if self.trusts_system() && self.mode.is_some_and(|mode| mode != Mode::VerifyFull) {
            return Err(invalid("`sslrootcert=system` takes `sslmode=verify-full`"));
        }
        Ok(())
    }

    /// Looks for the files. `unstated` is the mode of a URL that has none, and `usual_root` counts if it exists.
    pub fn resolve(&self, unstated: Mode, usual_root: Option<PathBuf>) -> Result<(Mode, Trust)> {
        let mode = self.mode.unwrap_or(unstated);
        if self.trusts_system() {
            return Ok((Mode::VerifyFull, Trust::System));
        }
        if mode == Mode::Disable {
            return Ok((mode, Trust::Anyone));
        }
        let root = self.root.clone().or(usual_root.filter(|root| root.exists()));
        for (name, file) in [("sslrootcert", &root), ("sslcert", &self.certificate), ("sslkey", &self.key)] {
            if let Some(Err(cause)) = file.as_ref().map(std::fs::File::open) {
                return Err(invalid(format!("the daemon cannot read the file in `{name}`: {cause}")));
            }
        }
        match root {
            Some(root) => Ok((mode, Trust::File(root))),
            None if mode < Mode::VerifyCa => Ok((mode, Trust::Anyone)),
            None => Err(invalid("`sslmode` asks for the server's certificate to be verified, but names no authority")
                .hint("Add `sslrootcert=FILE`, or for a public authority `sslmode=verify-full&sslrootcert=system`.")),
        }
    }
}
