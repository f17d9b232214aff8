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
use crate::model::{Discards, Loss, UndoAction, limits};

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
            lists: Knowledge::only_lists(&crate::config::Paths::under(root)).unwrap(),
        })
        .unwrap()
    }

    fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.store.workspace().join(path)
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
        let before = self.store.begin(&Progress::default()).unwrap();
        work();
        self.store.between(&before, &self.store.again(&Progress::default()).unwrap()).unwrap().0
    }

    /// What a turn's diff lists: each path with its lines.
    fn listed(&self, changes: &Changes) -> Vec<(String, String)> {
        describe(&self.store, changes, 0)
            .map(|file| file.map(|file| (file.path, file.diff)).unwrap())
            .collect()
    }

    /// What would be lost for good with each of these paths.
    fn lost<const N: usize>(&self, paths: [&str; N], discards: Option<Discards>) -> [String; N] {
        let now = self.store.begin(&Progress::default()).unwrap();
        let loss = Loss { path: PathBuf::new(), names: None, discards };
        paths.map(|path| now.coverage.lost(path.as_ref(), &loss).unwrap_or_default().display().to_string())
    }

    fn undo(&self, changes: &Changes) -> Vec<(String, UndoAction)> {
        let restored = carry_over(&self.store, &reversed(changes.clone()), true).unwrap();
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
fn only_what_git_tracks_or_would_track_shows_its_lines() {
    let bench = Bench::new(
        "git init -q; mkdir build; echo 1 > build/kept; commit; echo build > .gitignore; echo '*.log' >> .git/info/exclude; touch a.log build/out",
    );
    let changes = bench.turn(|| drop(bench.shell("echo 2 | tee build/kept build/out a.log")));
    let listed = [("build/kept", "@@ -1 +1 @@\n-1\n+2\n"), ("a.log", ""), ("build/out", "")];
    assert_eq!(bench.listed(&changes), listed.map(|(path, lines)| (path.to_owned(), lines.to_owned())));
}

#[test]
fn ignored_files_come_back_and_an_ignored_folder_is_one_row() {
    let bench = Bench::new(
        "printf '.env\nout/\nbuild\n*.db\n' > .gitignore; echo key > .env; mkdir -p out/run build; seq 3 > out/run/a; seq 4 > out/b; touch build/c dev.db",
    );
    bench.takes_back("rm -r out build dev.db; echo other > .env; touch new.db");
    let changes = bench.turn(|| drop(bench.shell("rm -r out; mv .env moved")));
    assert_eq!(bench.listed(&changes), [".env", "moved", "out"].map(|path| (path.to_owned(), String::new())));
}

#[test]
fn what_can_be_built_again_is_known_by_more_than_a_common_name() {
    let bench = Bench::new(
        "printf 'node_modules\ntarget\nbuild\ncache\n*.o\n' > .gitignore
         mkdir -p node_modules rust/target other/target build cache/kept/node_modules cache/tagged env/lib
         touch rust/Cargo.toml cache/tagged/CACHEDIR.TAG env/pyvenv.cfg; echo '*' > env/.gitignore",
    );
    let folders =
        "node_modules rust/target other/target build cache/kept cache/kept/node_modules cache/tagged env/lib";
    let changes = bench
        .turn(|| drop(bench.shell(&format!("touch a.o; for folder in {folders}; do touch $folder/x; done"))));
    assert_eq!(Vec::from_iter(changes.keys()), ["build/x", "cache/kept/x", "other/target/x"].map(Path::new));
    assert_eq!(bench.lost(["node_modules", "rust", ""], None), ["", "", ""]);
    bench.takes_back("rm build/x; touch build/CACHEDIR.TAG");
}

#[test]
fn a_large_file_is_copied_and_one_that_is_too_large_is_named() {
    let bench = Bench::new(
        "echo '*.bin' > .gitignore; mkdir data; yes | head -c 21M > survey.csv; git init -q data/inner",
    );
    bench.takes_back("echo more >> survey.csv");
    bench.takes_back("mv survey.csv data");
    bench.shell("truncate -s 2G data/huge.bin");
    assert_eq!(
        bench.lost(["survey.csv", "data", "data/inner"], None),
        ["", "data/huge.bin", "data/inner/.git"]
    );
    assert_eq!(
        [Discards::Changes, Discards::Ignored].map(|git| bench.lost([""], Some(git))),
        [[""], ["data/huge.bin"]]
    );
}

#[test]
fn an_ignored_folder_with_too_many_files_is_left_out_but_never_during_a_turn() {
    let bench =
        Bench::new("printf 'data\n.env\n' > .gitignore; mkdir data; echo 1 > data/precious; echo 1 > .env");
    let fill = format!("cd data; rm precious ../.env; seq {} | xargs touch", limits::IGNORED_FILES);
    let changes = bench.turn(|| drop(bench.shell(&fill)));
    assert_eq!(
        bench.undo(&changes),
        [".env", "data/precious"].map(|path| (path.to_owned(), UndoAction::Restore))
    );
    assert_eq!(bench.lost(["data/1", "", ".env"], None), ["data/1", "data", ""]);
    // Another session's turn begins, and finds that the folder fits again.
    let changes = bench.turn(|| {
        bench.shell("rm data/1*");
        bench.store.begin(&Progress::default()).unwrap();
    });
    assert_eq!(changes, Changes::new());
}

#[test]
fn a_torn_store_is_noticed_and_heals_from_the_disk() {
    for damage in [
        "truncate -s 0 objects/pack/*",
        "truncate -s -9 objects/pack/*.pack",
        "rm objects/pack/*.idx",
        "rm -r objects; : > HEAD",
    ] {
        let Bench { store, scratch } = Bench::new("seq 100 > precious");
        store.begin(&Progress::default()).unwrap();
        let (git, stores, folder) =
            (which::which("git").unwrap(), scratch.path().join("stores"), store.folder.clone());
        drop(store);
        assert!(Command::new("/bin/sh").args(["-c", damage]).current_dir(folder).status().unwrap().success());
        assert_eq!(torn(&git, &stores, false).unwrap().len() == 1, !damage.contains("HEAD"), "{damage}");
        let bench = Bench { store: Bench::open(scratch.path()), scratch };
        bench.takes_back("rm precious");
        assert!(torn(&git, &stores, false).unwrap().is_empty());
    }
}

#[test]
fn a_checkpoint_that_fails_leaves_nothing_and_many_small_ones_are_packed() {
    let bench = Bench::new("seq 1000 > file");
    let files = || bench.shell("cd ../stores/*; find . -type f -path './objects/*' -o -name 'fast*' | wc -l");
    assert!(bench.store.begin(&Progress { is_cancelled: true.into(), ..Progress::default() }).is_err());
    assert_eq!(files(), "0\n");
    let first = bench.turn(|| drop(bench.shell("rm file")));
    while !bench.store.needs_packing() {
        bench.turn(|| drop(bench.shell("echo more >> log")));
    }
    bench.store.pack().unwrap();
    assert!(files().trim().parse::<usize>().unwrap() < 10);
    assert_eq!(bench.undo(&first), [("file".to_owned(), UndoAction::Restore)]);
}

#[test]
fn an_index_with_longer_ids_is_read_too() {
    let bench = Bench::new(
        "git init -q --object-format=sha256; echo a > a; echo b > b; commit; echo '*' > .gitignore",
    );
    let changes = bench.turn(|| drop(bench.shell("echo c > b")));
    assert_eq!(bench.undo(&changes), [("b".to_owned(), UndoAction::Restore)]);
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
        fs::File::create(bench.at("large")).unwrap().set_len(limits::LARGE_FILES as u64 + 1).unwrap();
    });
    bench.shell("sed -i 20s/20/mine/ apart; sed -i 1s/agent/mine/ same; echo mine >> new/edited; mkdir ~/elsewhere; ln -s ~/elsewhere gone");
    use UndoAction::*;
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
        fs::write(store.workspace().join("file"), number.to_string()).unwrap();
        store.begin(&Progress::default()).unwrap().checkpoint.clone()
    };
    let [first, second, third] = [1, 2, 3].map(version);
    drop(store);
    let store = Bench::open(scratch.path());
    store.prune([first.clone()].into(), jiff::Timestamp::MAX).unwrap();
    assert_eq!(store.begin(&Progress::default()).unwrap().checkpoint, third);
    assert!(store.changes([(&first, &third)]).is_ok() && store.changes([(&second, &third)]).is_err());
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
        bench.listed(&changes);
        bench.undo(&changes);
        prop_assert_eq!(bench.picture(), before);
        carry_over(&bench.store, &changes, true).unwrap();
        prop_assert_eq!(bench.picture(), after);
    }
}
