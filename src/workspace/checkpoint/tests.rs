//! Checkpoints and undoing, on real folders with real git.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, symlink},
    },
    process::Command,
};

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::model::{Reversing, limits};

struct Bench {
    store: Arc<Store>,
    scratch: tempfile::TempDir,
}

/// Each path with its mode, which holds its kind, and its content.
type Picture = BTreeMap<PathBuf, (u32, Vec<u8>)>;

impl Bench {
    fn new(script: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        fs::create_dir(scratch.path().join("work")).unwrap();
        let bench = Self { store: Self::open(scratch.path()), scratch };
        bench.shell(script);
        bench
    }

    fn open(root: &Path) -> Arc<Store> {
        let (git, placeholders) = (which::which("git").unwrap(), Box::new(Vec::new));
        Store::open(Setup {
            git,
            stores: root.join("stores"),
            workspace: root.join("work"),
            global_ignore: None,
            own_folders: Vec::new(),
            placeholders,
        })
        .unwrap()
    }

    fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.store.workspace.join(path)
    }

    #[track_caller]
    fn shell(&self, script: &str) -> String {
        let prelude =
            "commit() { git add -A && git -c user.name=a -c user.email=a@example.com commit -qm a; }";
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("HOME", self.scratch.path());
        let output =
            shell.args(["-ec", &format!("{prelude}\n{script}")]).current_dir(self.at("")).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn turn(&self, work: impl FnOnce()) -> Changes {
        let (before, rules) = self.store.begin(&Progress::default()).unwrap();
        work();
        self.store.changes(&[(before, self.store.again(&rules, &Progress::default()).unwrap())]).unwrap()
    }

    fn undo(&self, changes: &Changes) -> Vec<(String, Reversing)> {
        let restored = self.store.carry_over(&reversed(changes.clone()), true).unwrap();
        restored.files.into_iter().map(|file| (file.path, file.action)).collect()
    }

    fn picture(&self) -> Picture {
        let walk = ignore::WalkBuilder::new(self.at(""))
            .standard_filters(false)
            .filter_entry(|entry| entry.file_name() != ".git")
            .build();
        let entry = |path: PathBuf| {
            let link = fs::read_link(&path).map(|target| target.as_os_str().as_bytes().to_vec());
            (
                path.clone(),
                (
                    path.symlink_metadata().unwrap().mode(),
                    link.or_else(|_| fs::read(&path)).unwrap_or_default(),
                ),
            )
        };
        walk.map(|found| entry(found.unwrap().into_path())).collect()
    }

    /// A turn that runs `script` is undone to the last byte.
    #[track_caller]
    fn takes_back(&self, script: &str) {
        let before = self.picture();
        let changes = self.turn(|| drop(self.shell(script)));
        assert_ne!(self.picture(), before);
        self.undo(&changes);
        assert_eq!(self.picture(), before);
    }
}

#[test]
fn attributes_and_index_flags_change_no_byte() {
    let bench = Bench::new(
        r"git init -q; printf '* text=auto eol=lf ident\n' > .gitattributes; printf 'a\r\n$Id: x $\r\n' > crlf; echo 1 > assumed; echo 1 > skipped; commit
          git update-index --assume-unchanged assumed; git update-index --skip-worktree skipped; echo 2 > assumed; echo 2 > skipped",
    );
    bench.takes_back("rm crlf; echo 3 > assumed; echo 3 > skipped");
}

#[test]
fn the_store_needs_nothing_of_the_repository_and_leaves_it_as_it_was() {
    let bench = Bench::new(
        "git init -q; echo 1 > file; commit; echo 2 > file; git -c user.name=a -c user.email=a@example.com stash -q",
    );
    let state = "find .git -type f | sort | xargs cksum";
    let before = bench.shell(state);
    bench.takes_back("echo 3 > file");
    assert_eq!(bench.shell(state), before);
    bench.takes_back("rm -rf .git file");
}

#[test]
fn tracked_files_are_covered_though_ignored_and_the_private_list_counts() {
    let bench = Bench::new(
        "git init -q; mkdir build; echo 1 > build/kept; commit; echo build > .gitignore; echo '*.log' >> .git/info/exclude; touch a.log build/out",
    );
    let changes = bench.turn(|| drop(bench.shell("echo 2 | tee build/kept build/out a.log")));
    assert_eq!(Vec::from_iter(changes.keys()), [Path::new("build/kept")]);
}

#[test]
fn an_index_with_longer_ids_is_read_too() {
    let bench = Bench::new(
        "git init -q --object-format=sha256; echo a > a; echo b > b; commit; echo '*' > .gitignore",
    );
    let changes = bench.turn(|| drop(bench.shell("echo c > b")));
    assert_eq!(bench.undo(&changes), [("b".to_owned(), Reversing::Restore)]);
}

#[test]
fn nested_repositories_are_covered_and_no_repositorys_settings_run() {
    let arm = "git config core.fsmonitor 'touch ~/ran'; git config filter.x.clean 'touch ~/ran'; echo '* filter=x' > .gitattributes; echo '*.log' > .gitignore; touch a.log";
    let bench = Bench::new(&format!(
        "git init -q; git init -q inner; (cd inner; echo 1 > file; commit); commit 2>/dev/null; git init -q empty; echo 1 > empty/file; {arm}; cd inner; {arm}"
    ));
    bench.takes_back("echo 2 > inner/file; rm empty/file");
    assert!(!bench.scratch.path().join("ran").exists());
}

#[test]
fn an_edited_ignore_file_neither_costs_an_ignored_file_nor_hides_a_new_one() {
    let bench = Bench::new("echo .env > .gitignore; echo secret > .env; echo mine > notes");
    bench.takes_back("printf 'new\\nnotes\\n' > .gitignore; mkdir new; touch new/file; echo theirs > notes");
}

#[test]
fn modes_and_empty_folders_come_back() {
    Bench::new("mkdir -m 700 empty; echo 1 > key; chmod 600 key; touch run")
        .takes_back("rm -r key empty; chmod +x run; mkdir -p a/b; touch a/b/c; chmod 500 a/b");
}

#[test]
fn a_rewrite_that_keeps_size_and_time_is_seen() {
    let bench = Bench::new("echo 1 > file");
    let time = bench.at("file").metadata().unwrap().modified().unwrap();
    for digit in 2..10 {
        let rewrite = || {
            fs::write(bench.at("file"), format!("{digit}\n")).unwrap();
            fs::File::open(bench.at("file")).unwrap().set_modified(time).unwrap();
        };
        assert_eq!(bench.turn(rewrite).len(), 1);
    }
}

#[test]
fn later_edits_are_merged_around_or_left_alone() {
    let bench = Bench::new("seq 20 > apart; seq 20 > same; mkdir gone; touch gone/file; touch large");
    let changes = bench.turn(|| {
        bench.shell(
            "sed -i 1s/1/agent/ apart same; mkdir new; echo agent | tee new/file new/edited; rm -r gone",
        );
        fs::File::create(bench.at("large")).unwrap().set_len(limits::CHECKPOINTED_FILE as u64 + 1).unwrap();
    });
    bench.shell("sed -i 20s/20/mine/ apart; sed -i 1s/agent/mine/ same; echo mine >> new/edited; mkdir ~/elsewhere; ln -s ~/elsewhere gone");
    use Reversing::*;
    let expected = [
        ("apart", Merge),
        ("gone", Conflict),
        ("gone/file", Conflict),
        ("large", Uncovered),
        ("new/edited", Conflict),
        ("new/file", Delete),
        ("same", Conflict),
    ];
    assert_eq!(bench.undo(&changes), expected.map(|(path, action)| (path.to_owned(), action)));
    assert_eq!(
        bench.shell("sed -n '1p;20p' apart; head -1 same; ls new; ls ~/elsewhere"),
        "1\nmine\nmine\nedited\n"
    );
}

#[test]
fn pruning_keeps_what_is_named_and_a_reopened_store_goes_on() {
    let Bench { store, scratch } = Bench::new("echo 0 > file");
    let version = |number: usize| {
        fs::write(store.workspace.join("file"), number.to_string()).unwrap();
        store.begin(&Progress::default()).unwrap().0
    };
    let [first, second, third] = [1, 2, 3].map(version);
    store.prune(&[first.clone()].into(), jiff::Timestamp::MAX).unwrap();
    drop(store);
    let store = Bench::open(scratch.path());
    assert_eq!(store.begin(&Progress::default()).unwrap().0, third);
    assert!(store.changes(&[(first, third.clone())]).is_ok() && store.changes(&[(second, third)]).is_err());
}

#[derive(Clone, Debug)]
enum Operation {
    Write(PathBuf, Vec<u8>),
    Folder(PathBuf),
    Link(PathBuf, PathBuf),
    Remove(PathBuf),
    Rename(PathBuf, PathBuf),
    Mode(PathBuf, u32),
}

fn operations() -> impl Strategy<Value = Vec<Operation>> {
    const NAMES: [&[u8]; 10] = [
        b"a",
        b"a",
        b"two words",
        b"line\nbreak",
        "中文".as_bytes(),
        b"_",
        b".GIT",
        b".gitmodules",
        b"\"q\\",
        b"\xff",
    ];
    let path = || {
        prop::collection::vec(prop::sample::select(&NAMES[..]), 1..4)
            .prop_map(|parts| parts.into_iter().map(OsStr::from_bytes).collect::<PathBuf>())
    };
    let content = prop_oneof![
        "[a-c]{0,3}(\r\n|\n|)[a-c\r\n]{0,9}".prop_map(String::into_bytes),
        prop::collection::vec(any::<u8>(), 0..20)
    ];
    let operation = prop_oneof![
        4 => (path(), content).prop_map(|(path, content)| Operation::Write(path, content)),
        1 => path().prop_map(Operation::Folder),
        1 => (path(), path()).prop_map(|(path, target)| Operation::Link(path, target)),
        1 => path().prop_map(Operation::Remove),
        1 => (path(), path()).prop_map(|(from, to)| Operation::Rename(from, to)),
        2 => (path(), prop::sample::select(&[0o700, 0o755, 0o775][..])).prop_map(|(path, mode)| Operation::Mode(path, mode)),
    ];
    prop::collection::vec(operation, 0..20)
}

/// Whatever is in the way is replaced, so files become folders and folders files.
fn perform(bench: &Bench, operations: &[Operation]) {
    let remove =
        |path: &Path| drop(fs::remove_file(bench.at(path)).or_else(|_| fs::remove_dir_all(bench.at(path))));
    let clear = |path: &Path| {
        for folder in Vec::from_iter(path.ancestors().skip(1)).into_iter().rev().skip(1) {
            fs::remove_file(bench.at(folder)).ok();
            fs::create_dir_all(bench.at(folder)).unwrap();
        }
        remove(path);
        bench.at(path)
    };
    for operation in operations {
        match operation {
            Operation::Write(path, content) => fs::write(clear(path), content).unwrap(),
            Operation::Folder(path) => fs::create_dir(clear(path)).unwrap(),
            Operation::Link(path, target) => symlink(target, clear(path)).unwrap(),
            Operation::Remove(path) => remove(path),
            Operation::Rename(from, to) => drop(fs::rename(bench.at(from), clear(to))),
            Operation::Mode(path, mode) => {
                drop(fs::set_permissions(bench.at(path), fs::Permissions::from_mode(*mode)))
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn undo_gives_the_tree_before_and_redo_the_tree_after(start in operations(), turn in operations()) {
        let bench = Bench::new("");
        perform(&bench, &start);
        let before = bench.picture();
        let changes = bench.turn(|| perform(&bench, &turn));
        let after = bench.picture();
        bench.store.describe(&changes, 0).collect::<Result<Vec<_>>>().unwrap();
        bench.undo(&changes);
        prop_assert_eq!(bench.picture(), before);
        bench.store.carry_over(&changes, true).unwrap();
        prop_assert_eq!(bench.picture(), after);
    }
}
