//! Shows the programs that the user has installed in hidden places, what they have downloaded, and their
//! settings without secrets.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Planner, SandboxRequest, git, home, network, planner::read, real};
use crate::{
    config::expand_home,
    model::{MountKind, Visibility},
    policy::secrets,
    sandbox,
};

/// The variable of `set` that names the folder which is added to the PATH.
const OWN_PROGRAMS: &str = "PILOTHOUSE_BIN";
const PNPM_STORE: &str = "~/.local/share/pnpm/store";
const SECRET_PROPERTIES: [&str; 5] = ["key", "pass", "pwd", "secret", "token"];

pub fn show(planner: &mut Planner) -> Result<()> {
    let defaults = &planner.request.config.containment;
    for path in planner.paths(&defaults.toolchains) {
        layer(planner, &path, MountKind::Layered, "a toolchain");
    }
    for path in planner.paths(&defaults.caches) {
        layer(planner, &path, MountKind::Cache, "what you have downloaded");
    }
    for path in planner.paths(&defaults.shown) {
        planner.show(&path, "a toolchain");
    }
    programs(planner)?;
    settings(planner);
    variables(planner);
    Ok(())
}

fn layer(planner: &mut Planner, path: &Path, kind: fn(PathBuf) -> MountKind, why: &str) {
    let Some(target) = path.canonicalize().ok().filter(|target| target.is_dir()) else {
        // A missing toolchain is not made, since a tool takes its folder as a sign that it is installed.
        if matches!(kind(PathBuf::new()), MountKind::Cache(_)) {
            home::make_writable(planner, path);
        }
        return planner.found.scratch.push(path.to_owned());
    };
    let outer = planner.found.spec.plan.covering(&target).map(|outer| &outer.kind);
    let is_layered = matches!(outer, Some(MountKind::Layered(_) | MountKind::Cache(_)));
    if is_layered || planner.visibility(&target) == Visibility::Writable || planner.is_closed(&target) {
        return;
    }
    planner.found.scratch.extend([path.to_owned(), target.clone()]);
    // Tools reach it by the name that they know.
    match planner.visibility(path) {
        Visibility::Hidden => planner.mount(path, kind(target), why),
        _ => planner.mount(&target, kind(target.clone()), why),
    }
    planner.reveal(path, why);
}

fn programs(planner: &mut Planner) -> Result<()> {
    let SandboxRequest { profile, place, .. } = planner.request;
    // Windows' drives under WSL are slow to list, and their programs would run outside.
    let is_windows = |folder: &PathBuf| {
        folder
            .strip_prefix("/mnt")
            .ok()
            .and_then(|rest| rest.iter().next())
            .is_some_and(|drive| drive.len() == 1)
    };
    let search = profile.shell.get("PATH").unwrap_or_default().split(':');
    let folders: Vec<_> =
        search.filter_map(|folder| planner.path(folder)).filter(|folder| !is_windows(folder)).collect();
    for folder in folders.iter().filter(|folder| !folder.starts_with(&place.workspace)) {
        let was_hidden =
            planner.visibility(folder) == Visibility::Hidden || folder.starts_with(&planner.home);
        if planner.show(folder, "on the PATH") && was_hidden {
            planner.show(&package_of(planner, &real(folder).join("any")), "on the PATH");
            planner.show(&package_of(planner, &folder.join("any")), "on the PATH");
            show_linked(planner, folder, "a program's package");
        }
    }
    let own = MountKind::ReadOnly(crate::config::own_file()?);
    planner.mount(sandbox::OWN_BINARY_INSIDE.as_ref(), own, "starts the agent");
    if let Some(program) = profile.program().ok().filter(|program| program != Path::new(sandbox::OWN_BINARY))
    {
        show_program(planner, &program, "the agent");
    }
    let arguments: Vec<_> =
        profile.spec.command[1..].iter().filter_map(|argument| planner.path(argument)).collect();
    for path in arguments {
        show_program(planner, &path, "the agent");
    }
    Ok(())
}

fn settings(planner: &mut Planner) {
    let defaults = &planner.request.config.containment;
    for path in planner.paths(&defaults.scrubbed).iter().filter(|path| path.is_file()) {
        let text = read(path);
        network::note_tool_settings(planner, &text, true);
        scrub(planner, path, &text);
    }
    for path in planner.paths(&defaults.git_settings) {
        git::show_settings(planner, &path);
    }
    for (path, content) in &defaults.files {
        for path in planner.paths(std::slice::from_ref(path)) {
            if planner.visibility(&path) == Visibility::Hidden {
                planner.generate(&path, format!("{content}\n"), "keeps programs working");
            }
        }
    }
    for path in planner.paths(&defaults.followed).iter().filter_map(|path| path.canonicalize().ok()) {
        if planner.visibility(&path) == Visibility::Hidden {
            planner.generate(&path, read(&path), "kept current");
            planner.found.spec.followed.push(path);
        }
    }
}

fn variables(planner: &mut Planner) {
    let SandboxRequest { config, profile, place, .. } = planner.request;
    let (defaults, home) = (&config.containment, planner.home.clone());
    for name in defaults.unset.iter().filter(|name| !profile.spec.set_env.contains_key(*name)) {
        planner.set(name, None::<&str>);
    }
    for name in defaults.scrubbed_variables.iter().filter(|name| !profile.spec.set_env.contains_key(*name)) {
        planner.set(name, profile.shell.get(name).map(secrets::scrub));
    }
    let expand = |value: &String| expand_home(Path::new(value), Some(&home)).display().to_string();
    defaults.set.iter().for_each(|(name, value)| planner.set(name, Some(expand(value))));
    let users = profile.spec.set_env.get("PATH").map(String::as_str).or(profile.shell.get("PATH"));
    let search = Vec::from_iter(
        users.map(str::to_owned).into_iter().chain(defaults.set.get(OWN_PROGRAMS).map(expand)),
    );
    ["PATH", "PILOTHOUSE_PATH"].iter().for_each(|name| planner.set(name, Some(search.join(":"))));
    planner.set("HOME", Some(home.display()));
    // Once git points at husky's hooks, installing them only makes its scripts again.
    if git::has_husky(&place.workspace) {
        planner.set("HUSKY", None::<&str>);
    }
    name_pnpm_store(planner);
}

/// Where no hard link leads to its store, pnpm makes one in the project. The user's pnpm then refuses those packages.
fn name_pnpm_store(planner: &mut Planner) {
    let SandboxRequest { config, place, .. } = planner.request;
    let own = [".npmrc", "pnpm-workspace.yaml"].map(|name| place.workspace.join(name));
    let mut settings =
        planner.paths(&config.containment.scrubbed).into_iter().chain(own).map(|file| read(&file));
    if !settings.any(|text| text.contains("store-dir") || text.contains("storeDir")) {
        let store = planner.paths(&[PNPM_STORE.to_owned()]).pop();
        planner.set("pnpm_config_store_dir", store.as_deref().map(Path::display));
    }
}

/// Shows a file of settings without its secrets, and the certificates that it names.
pub fn scrub(planner: &mut Planner, path: &Path, text: &str) {
    if planner.visibility(path) == Visibility::Hidden {
        // People name these as they like, such as `gpr.key`.
        let is_secret_property = |line: &&str| {
            let name = line.split(['=', ':']).next().unwrap_or_default().to_lowercase();
            path.extension().is_some_and(|ending| ending == "properties")
                && SECRET_PROPERTIES.iter().any(|word| name.contains(word))
        };
        let text: String =
            text.replace("\\\n", "").split_inclusive('\n').filter(|line| !is_secret_property(line)).collect();
        planner.generate(path, secrets::scrub(&text), "without its secrets");
    }
    planner.guard(path, None, "runs outside later");
    let words = text.split(|sign: char| sign.is_whitespace() || "=\"'<>".contains(sign));
    let named = words.filter(|word| [".pem", ".crt", ".cer"].iter().any(|ending| word.ends_with(ending)));
    for file in named.filter_map(|word| planner.path(word)).collect::<Vec<_>>() {
        planner.show_certificates(&file);
    }
}

/// Shows a file with all that it needs to run.
pub fn show_program(planner: &mut Planner, path: &Path, why: &str) -> bool {
    let Ok(target) = path.canonicalize() else { return false };
    if path.starts_with(&planner.request.place.workspace) {
        return true;
    }
    if !planner.is_closed(&target) {
        let package = package_of(planner, &target);
        planner.show(&package, why);
        // The interpreter of a virtual environment lies outside it.
        if package.join("pyvenv.cfg").exists()
            && let Ok(python) = package.join("bin/python").canonicalize()
            && !python.starts_with(&package)
        {
            planner.show(&package_of(planner, &python), why);
        }
    }
    // The first link may pass through another, such as a version manager's `current`.
    if let Ok(next) = path.read_link()
        && next.is_absolute()
    {
        planner.show(&next, why);
    }
    planner.show(path, why)
}

/// Shows what the links in `folder` lead to.
pub fn show_linked(planner: &mut Planner, folder: &Path, why: &str) {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
        if link.path().canonicalize().is_ok_and(|target| planner.visibility(&target) == Visibility::Hidden) {
            show_program(planner, &link.path(), why);
        }
    }
}

/// The tree of packages, the virtual environment or the installation that a file belongs to,
/// or else the file itself.
pub fn package_of(planner: &Planner, file: &Path) -> PathBuf {
    let folders = || file.ancestors().skip(1).take_while(|folder| !planner.is_closed(folder));
    let modules = folders().filter(|folder| folder.ends_with("node_modules")).last();
    let is_root = |folder: &&Path| {
        ["pyvenv.cfg", "package.json", "pyproject.toml"].iter().any(|mark| folder.join(mark).exists())
            || file.starts_with(folder.join("bin")) && folder.join("lib").is_dir()
    };
    modules.or_else(|| folders().take(2).find(is_root)).unwrap_or(file).to_owned()
}
