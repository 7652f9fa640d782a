//! What keeps a machine from giving backlot its namespaces.

use std::fs;
use std::path::Path;

use crate::exit::Failure;

const OLDEST_KERNEL: [u32; 2] = [5, 15];

/// The fix for each obstacle that this machine is seen to have.
pub fn obstacles() -> Vec<String> {
    obstacles_in(|file| fs::read_to_string(Path::new("/proc").join(file)).unwrap_or_default())
}

/// `read` gives the text of a file below `/proc`, or nothing.
fn obstacles_in(read: impl Fn(&str) -> String) -> Vec<String> {
    let is =
        |setting: &str, value| read(&format!("sys/{}", setting.replace('.', "/"))).trim() == value;
    let release = read("sys/kernel/osrelease");
    let version: Vec<u32> =
        release.split('.').take(2).map_while(|part| part.parse().ok()).collect();
    let is_filtered =
        read("self/status").lines().any(|line| line.split_whitespace().eq(["Seccomp:", "2"]));
    let is_masked =
        read("self/mounts").lines().filter_map(|line| line.split(' ').nth(1)).any(|point| {
            // The kernel permits this one, which is mounted on an empty folder.
            point.starts_with("/proc/") && point != "/proc/sys/fs/binfmt_misc"
        });
    let obstacles = [
        (
            version.len() == 2 && version[..] < OLDEST_KERNEL[..],
            "this kernel is older than Linux 5.15; upgrade it, or use `--backend vm` with a newer one",
        ),
        (
            is("user.max_user_namespaces", "0"),
            "user namespaces are turned off:\n  sudo sysctl user.max_user_namespaces=15000",
        ),
        (
            is("kernel.unprivileged_userns_clone", "0"),
            "only root may create user namespaces:\n  sudo sysctl kernel.unprivileged_userns_clone=1",
        ),
        (
            is("kernel.apparmor_restrict_unprivileged_userns", "1")
                && !read("self/attr/current").starts_with("backlot"),
            "AppArmor restricts user namespaces; give backlot its profile:\n  \
             backlot doctor --apparmor-profile | sudo tee /etc/apparmor.d/backlot\n  \
             sudo apparmor_parser --replace /etc/apparmor.d/backlot",
        ),
        (
            is_filtered,
            "a seccomp filter is in force; in Docker, add `--security-opt seccomp=unconfined`",
        ),
        (
            is_masked,
            "parts of /proc are covered; in Docker, add `--security-opt systempaths=unconfined`",
        ),
        (
            read("self/attr/current").starts_with("docker-default"),
            "Docker's AppArmor profile forbids mounting; add `--security-opt apparmor=unconfined`",
        ),
    ];
    let found = obstacles.into_iter().filter(|(is_found, _)| *is_found);
    found.map(|(_, fix)| fix.to_owned()).collect()
}

pub fn apparmor_profile() -> Result<String, Failure> {
    let executable = std::env::current_exe().map_err(|error| {
        Failure::engine(format!("cannot find backlot's own executable: {error}"))
    })?;
    // AppArmor reads a path as a glob, and one that matched more would grant more.
    let is_plain =
        |path: &&str| !path.contains(|c: char| c.is_control() || r#""\*?[]{}^,"#.contains(c));
    let path = executable.to_str().filter(is_plain).ok_or_else(|| {
        Failure::engine(format!(
            "AppArmor cannot name {executable:?} plainly; move backlot to /usr/local/bin"
        ))
    })?;
    Ok(format!(
        "\
# Lets backlot create user namespaces where AppArmor restricts them, as Ubuntu does from 23.10 on.
# It adds that one permission, for this executable and what it starts.
abi <abi/4.0>,
include <tunables/global>

profile backlot \"{path}\" flags=(unconfined) {{
  userns,

  include if exists <local/backlot>
}}
"
    ))
}

#[cfg(test)]
mod tests {
    use super::obstacles_in;

    fn fixes(files: &[(&str, &str)]) -> Vec<String> {
        obstacles_in(|name| {
            files.iter().filter(|(file, _)| *file == name).map(|(_, text)| *text).collect()
        })
    }

    #[test]
    fn each_obstacle_gets_its_own_fix() {
        for (file, text, fix) in [
            ("sys/kernel/osrelease", "5.4.0-42-generic\n", "older than"),
            ("sys/kernel/unprivileged_userns_clone", "0\n", "userns_clone=1"),
            ("sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "--apparmor-profile"),
            ("self/status", "Name:\tsh\nSeccomp:\t2\n", "seccomp=unconfined"),
            ("self/mounts", "tmpfs /proc/kcore tmpfs rw 0 0\n", "systempaths=unconfined"),
        ] {
            let found = fixes(&[(file, text)]);
            assert!(found.len() == 1 && found[0].contains(fix), "{file}: {found:?}");
        }
    }

    #[test]
    fn a_machine_that_is_set_up_has_none() {
        let files = [
            ("sys/kernel/osrelease", "6.8.0-31-generic\n"),
            ("sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"),
            ("self/attr/current", "backlot (unconfined)\n"),
            (
                "self/mounts",
                "proc /proc proc rw 0 0\nsystemd-1 /proc/sys/fs/binfmt_misc autofs rw 0 0\n",
            ),
        ];
        assert_eq!(fixes(&files), [""; 0]);
    }
}
