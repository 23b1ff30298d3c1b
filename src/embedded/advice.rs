//! The command that installs PostgreSQL's server programs on this system.

/// What is installed where a version has to be named, and any will do.
const SUGGESTED: u32 = 16;
/// Adds the PostgreSQL project's own repository, which has every version.
const ADD_APT_REPOSITORY: &str =
    "sudo apt install postgresql-common && sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh";

/// For `version`, or else for one that is new enough. `None` if no such command is known.
pub fn install_command(version: Option<u32>) -> Option<String> {
    if cfg!(target_os = "macos") {
        return Some(format!("brew install postgresql@{}", version.unwrap_or(SUGGESTED)));
    }
    on_linux(&std::fs::read_to_string("/etc/os-release").ok()?, version)
}

fn on_linux(os_release: &str, version: Option<u32>) -> Option<String> {
    let field = |name: &str| {
        let value = os_release.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        value.unwrap_or_default().trim_matches(['"', '\''])
    };
    let release: Option<u32> = field("VERSION_ID").split('.').next()?.parse().ok();
    let before = |first| release.is_some_and(|release| release < first);
    let named = version.unwrap_or(SUGGESTED);
    let suffix = version.map(|version| version.to_string()).unwrap_or_default();
    // These releases' own PostgreSQL is too old.
    let is_old = match field("ID") {
        "debian" => before(12),
        "ubuntu" => before(23),
        _ => field("UBUNTU_CODENAME") == "jammy",
    };
    field("ID").split(' ').chain(field("ID_LIKE").split(' ')).find_map(|family| match family {
        "debian" | "ubuntu" if is_old || version.is_some() => {
            Some(format!("{ADD_APT_REPOSITORY} && sudo apt install postgresql-{named}"))
        }
        "debian" | "ubuntu" => Some("sudo apt install postgresql".to_owned()),
        "rhel" if before(10) => Some(format!("sudo dnf module install postgresql:{named}/server")),
        "amzn" => Some(format!("sudo dnf install postgresql{named}-server")),
        "rhel" | "fedora" => Some(format!("sudo dnf install postgresql{suffix}-server")),
        "suse" => Some(format!("sudo zypper install postgresql{suffix}-server")),
        "alpine" => Some(format!("sudo apk add postgresql{named}")),
        "arch" if version.is_none() => Some("sudo pacman -S postgresql".to_owned()),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_system_is_told_of_a_version_that_is_new_enough() {
        let from_the_project = format!("{ADD_APT_REPOSITORY} && sudo apt install postgresql-16");
        for (os_release, command) in [
            ("VERSION_ID=\"12\"\nID=debian", "sudo apt install postgresql"),
            ("ID=debian", "sudo apt install postgresql"),
            ("VERSION_ID=\"11\"\nID=debian", &from_the_project),
            ("ID_LIKE=debian\nID=ubuntu\nVERSION_ID=\"24.04\"", "sudo apt install postgresql"),
            ("ID_LIKE=debian\nID=ubuntu\nVERSION_ID=\"22.04\"", &from_the_project),
            ("ID=linuxmint\nID_LIKE=\"ubuntu debian\"\nVERSION_ID=21.3\nUBUNTU_CODENAME=jammy", &from_the_project),
            ("ID=rocky\nID_LIKE=\"rhel fedora\"\nVERSION_ID=9.4", "sudo dnf module install postgresql:16/server"),
            ("ID=rhel\nID_LIKE=fedora\nVERSION_ID=10.0", "sudo dnf install postgresql-server"),
            ("ID=amzn\nID_LIKE=fedora\nVERSION_ID=2023", "sudo dnf install postgresql16-server"),
        ] {
            assert_eq!(on_linux(os_release, None).as_deref(), Some(command), "{os_release}");
        }
        assert_eq!(on_linux("ID=nixos", None), None);
    }

    #[test]
    fn existing_data_asks_for_its_own_version() {
        assert!(on_linux("ID=debian\nVERSION_ID=12", Some(17)).unwrap().ends_with("apt install postgresql-17"));
        assert_eq!(on_linux("ID=fedora", Some(17)).unwrap(), "sudo dnf install postgresql17-server");
        assert_eq!(on_linux("ID=arch", Some(17)), None);
    }
}
