//! Gives a sandbox its own `resolv.conf` and `hosts`, so that its router answers each look-up of a name.

use std::{
    net::{IpAddr, Ipv4Addr},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{Planner, planner::read, real};
use crate::model::{LOCALHOST, Visibility, canonical_host};

const RESOLVER: &str = "/etc/resolv.conf";
const HOSTS: &str = "/etc/hosts";

pub struct Resolver {
    /// Where the generated files are mounted.
    pub files: Vec<PathBuf>,
    /// The other names that the user's `hosts` has on loopback.
    pub local_names: Vec<String>,
}

pub fn install(planner: &mut Planner, router: Ipv4Addr) -> Resolver {
    let (hosts, local_names) = own_hosts(&read(HOSTS.as_ref()), &host_name());
    let files = [(RESOLVER, format!("nameserver {router}\nsearch .\n")), (HOSTS, hosts)];
    let files = files.into_iter().filter_map(|(file, content)| replace(planner, file.as_ref(), content));
    Resolver { files: files.collect(), local_names }
}

fn host_name() -> String {
    read("/proc/sys/kernel/hostname".as_ref()).trim().to_lowercase()
}

/// A `hosts` file with only the machine's own names, so that the router learns of all others. Also gives those others
/// that the user's file has on loopback.
fn own_hosts(users: &str, machine: &str) -> (String, Vec<String>) {
    let (mut kept, mut local_names, mut has_machine) = (String::new(), Vec::new(), false);
    for line in users.lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let address = words.next().and_then(|address| address.parse::<IpAddr>().ok());
        let Some(address) = address.filter(|address| address.is_loopback()) else { continue };
        for name in words.map(str::to_lowercase) {
            has_machine |= name == machine;
            if name.contains(LOCALHOST)
                || name.starts_with("ip6-")
                || name.split('.').next() == machine.split('.').next()
            {
                kept += &format!("{address} {name}\n");
            } else {
                local_names.extend(canonical_host(&name));
            }
        }
    }
    if !has_machine {
        kept += &format!("127.0.0.1 {machine}\n");
    }
    (kept, local_names)
}

/// Mounts `content` over `file`, and gives the real path of the mount.
fn replace(planner: &mut Planner, file: &Path, content: String) -> Option<PathBuf> {
    // Where the machine is offline, the link may lead to nothing.
    let target = file
        .canonicalize()
        .or_else(|_| file.read_link().map(|link| real(&file.with_file_name("").join(link))));
    // Nothing can be mounted over a file that is itself mounted, and has been deleted at its source.
    let is_there = |target: &Path| target.metadata().is_ok_and(|facts| facts.nlink() > 0);
    let target =
        target.ok().filter(|target| is_there(target) || planner.visibility(target) == Visibility::Hidden);
    let Some(target) = target else {
        planner.warn(format!("{} is gone, so the sandbox may be unable to look up names.", file.display()));
        return None;
    };
    let spec = &mut planner.found.spec;
    match spec.followed.iter().position(|followed| *followed == target) {
        Some(place) => drop(spec.followed.remove(place)),
        // The kernel drops the mount when the user's file is replaced.
        None if spec.plan.visibility(&target) != Visibility::Hidden => spec.shared_files.push(target.clone()),
        None => {}
    }
    planner.generate(&target, content, "leads to the session's own network");
    Some(target)
}

#[test]
fn only_the_machines_own_names_stay_in_its_hosts_file() {
    let users =
        "127.0.0.1\tlocalhost Shop.test # a comment\r\n::1 ip6-localhost\n10.0.0.5 db\n0.0.0.0 ads.example\n";
    let (kept, local_names) = own_hosts(users, "laptop");
    assert_eq!(kept, "127.0.0.1 localhost\n::1 ip6-localhost\n127.0.0.1 laptop\n");
    assert_eq!(local_names, ["shop.test"]);
}
