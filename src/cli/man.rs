//! `siltline man`

use std::path::PathBuf;

use anyhow::{Context, Result};

#[derive(clap::Args)]
pub struct Man {
    /// Where to write them, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn write(Man { folder }: Man, program: clap::Command) -> Result<()> {
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(program, &folder))
        .with_context(|| format!("cannot write manual pages in {}", folder.display()))
}
