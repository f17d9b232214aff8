//! The git objects of a store: reading and writing them, noticing damage, and keeping them packed.
//!
//! The store has no refs, so no damaged checkpoint can stop git from working on the others.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};

use super::tree::{self, Changes, Entry};
use crate::{
    model::{Checkpoint, lock},
    workspace::{
        self,
        git::{self, Git},
    },
};

/// Lists the files of objects that are known to be sound.
const SOUND: &str = "sound";
/// With more files than this, the small packs are joined.
const MANY_FILES: usize = 100;
const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
const SETTINGS: [(&str, &str); 2] =
    [("HEAD", "ref: refs/heads/none\n"), ("config", "[core]\n\tbare = true\n")];
/// Each run writes one pack, which git syncs to the disk.
const FAST_IMPORT: [&str; 10] = [
    "-c",
    "core.compression=1",
    "-c",
    "core.protectNTFS=false",
    "-c",
    "fastimport.unpackLimit=0",
    "fast-import",
    "--quiet",
    "--done",
    "--depth=0",
];

/// The files of objects, each with its size and modification time.
type Files = BTreeMap<PathBuf, (u64, SystemTime)>;

/// Only one thread at a time may write.
pub struct Objects {
    pub git: Git,
    folder: PathBuf,
    sound: Mutex<Files>,
}

impl Objects {
    pub fn open(git: &Path, folder: &Path) -> Self {
        let saved = fs::read(folder.join(SOUND)).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
        Self {
            git: Git::bare(git, folder),
            folder: folder.to_owned(),
            sound: Mutex::new(saved.unwrap_or_default()),
        }
    }

    /// Makes what git needs in order to take the folder for a repository.
    pub fn lay_out(&self) -> io::Result<()> {
        for name in ["objects/pack", "refs"] {
            fs::create_dir_all(self.folder.join(name))?;
        }
        for (name, content) in SETTINGS {
            let file = self.folder.join(name);
            if !fs::read(&file).is_ok_and(|found| found.starts_with(&content.as_bytes()[..5])) {
                fs::write(file, content)?;
            }
        }
        Ok(())
    }

    fn sound(&self) -> MutexGuard<'_, Files> {
        lock(&self.sound)
    }

    fn files(&self) -> Files {
        let entry = |entry: ignore::DirEntry| {
            let facts = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            let path = entry
                .path()
                .strip_prefix(&self.folder)
                .ok()
                .filter(|path| !path.starts_with("objects/info"))?;
            Some((path.to_owned(), (facts.len(), facts.modified().ok()?)))
        };
        workspace::walk(&self.folder.join("objects")).filter_map(entry).collect()
    }

    pub fn save(&self) -> Result<()> {
        Ok(fs::write(self.folder.join(SOUND), postcard::to_stdvec(&*self.sound())?)?)
    }

    /// Takes back all that `write` has written if it fails.
    fn writing<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = self.files();
        let result = write();
        let mut sound = self.sound();
        for (file, facts) in self.files().into_iter().filter(|(file, _)| !before.contains_key(file)) {
            match result {
                Ok(_) => drop(sound.insert(file, facts)),
                Err(_) => drop(fs::remove_file(self.folder.join(file))),
            }
        }
        if result.is_err() {
            let entries = self.folder.read_dir()?.flatten();
            for report in
                entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"fast_import_crash"))
            {
                fs::remove_file(report.path())?;
            }
        }
        result
    }

    /// A tree that is `base` with the orders that `write` gives to `git fast-import`.
    pub fn write_tree(
        &self,
        base: Option<&Checkpoint>,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Checkpoint> {
        let said = self.writing(|| {
            self.git.run_with_input(&FAST_IMPORT, |input| {
                // When it packs, git learns the names of files from commits, and finds their versions by those.
                input.write_all(b"commit refs/none\ncommitter Pilothouse <> 0 +0000\ndata 0\n")?;
                base.iter().try_for_each(|base| writeln!(input, "M 040000 {} \"\"", base.0))?;
                write(input)?;
                Ok(input.write_all(b"ls \"\"\n\nreset refs/none\n\ndone\n")?)
            })
        })?;
        let said = String::from_utf8_lossy(&said);
        let id = said.strip_prefix("040000 tree ").and_then(|rest| rest.split_once('\t'));
        Ok(Checkpoint(id.map_or(EMPTY_TREE, |(id, _)| id).to_owned()))
    }

    pub fn tree_of<'a>(
        &self,
        entries: impl IntoIterator<Item = (&'a PathBuf, &'a Entry)>,
    ) -> Result<Checkpoint> {
        let mut entries = entries.into_iter().peekable();
        if entries.peek().is_none() {
            return Ok(Checkpoint(EMPTY_TREE.to_owned()));
        }
        self.write_tree(None, |input| {
            for (path, Entry { kind, blob, ignored }) in entries {
                write!(input, "M 100644 {blob} ")?;
                input.write_all(&tree::quoted(path, *kind, *ignored))?;
                writeln!(input)?;
            }
            Ok(())
        })
    }

    pub fn write_blob(&self, content: &[u8]) -> Result<String> {
        let store = ["hash-object", "-w", "--no-filters", "--stdin"];
        let id = self.writing(|| self.git.run_with_input(&store, |input| Ok(input.write_all(content)?)))?;
        Ok(String::from_utf8(id)?.trim_end().to_owned())
    }

    pub fn entries(&self, checkpoint: &Checkpoint) -> Result<HashMap<PathBuf, Entry>> {
        tree::list(&git::succeed(&mut self.git.command(&["ls-tree", "-r", "-z", &checkpoint.0]))?)
    }

    /// The net changes from the first checkpoint of each pair to its second, over all pairs in order.
    pub fn changes<'a>(
        &self,
        pairs: impl IntoIterator<Item = (&'a Checkpoint, &'a Checkpoint)>,
    ) -> Result<Changes> {
        let differing = pairs.into_iter().filter(|(from, to)| from != to);
        let lines: Vec<_> = differing.map(|(from, to)| format!("{} {}\n", from.0, to.0)).collect();
        if lines.is_empty() {
            return Ok(Changes::new());
        }
        let output =
            self.git.run_with_input(&["diff-tree", "--stdin", "-r", "-z", "--no-renames"], |input| {
                Ok(input.write_all(lines.concat().as_bytes())?)
            });
        // git passes over a pair that it cannot read.
        let is_whole = |output: &Vec<u8>| {
            let mut rest = output.as_slice();
            lines.iter().all(|line| {
                memchr::memmem::find(rest, line.as_bytes())
                    .inspect(|at| rest = &rest[at + line.len()..])
                    .is_some()
            })
        };
        let output = output.ok().filter(is_whole);
        tree::compose(
            &output.with_context(|| format!("its checkpoints are gone from {}", self.folder.display()))?,
        )
    }

    /// The content of each blob, by its id.
    pub fn blobs<'a>(&self, ids: impl IntoIterator<Item = &'a String>) -> Result<HashMap<String, Vec<u8>>> {
        let ids: BTreeSet<_> = ids.into_iter().collect();
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let output = self.git.run_with_input(&["cat-file", "--batch=%(objectsize)"], |input| {
            Ok(ids.iter().try_for_each(|id| writeln!(input, "{id}"))?)
        })?;
        let mut rest = output.as_slice();
        let mut next = || {
            let (head, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
            let (content, after) = after[1..].split_at_checked(str::from_utf8(head).ok()?.parse().ok()?)?;
            rest = after.get(1..)?;
            Some(content.to_vec())
        };
        let gone = |id| format!("{id} is gone from {}", self.folder.display());
        ids.into_iter().map(|id| Ok((id.clone(), next().with_context(|| gone(id))?))).collect()
    }

    pub fn is_whole(&self, checkpoint: &Checkpoint) -> bool {
        self.git.text(&["rev-list", "--objects", "--quiet", &checkpoint.0]).is_ok()
    }

    /// The torn files among `suspects`. A torn pack comes with its index.
    fn torn<'a>(&self, suspects: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
        let (mut torn, mut packs) = (Vec::new(), BTreeSet::new());
        for file in suspects {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let inflate = || {
                io::copy(
                    &mut flate2::read::ZlibDecoder::new(File::open(self.folder.join(file))?),
                    &mut io::sink(),
                )
            };
            if name.starts_with("pack-") {
                packs.insert(file.with_extension("idx"));
            } else if name.bytes().all(|digit| digit.is_ascii_hexdigit())
                && !inflate().is_ok_and(|size| size > 0)
            {
                torn.push(file.clone());
            }
        }
        for index in packs {
            let checked = self.git.command(&["verify-pack"]).arg(&index).output();
            // A git that could not start, or was killed, has found nothing.
            if checked.is_ok_and(|output| output.status.code().is_some_and(|code| code != 0)) {
                torn.extend(["idx", "pack", "rev", "bitmap"].map(|ending| index.with_extension(ending)));
            }
        }
        torn
    }

    fn ids_in(&self, index: &Path) -> Result<Vec<String>> {
        let listed =
            git::succeed(self.git.command(&["show-index"]).stdin(File::open(self.folder.join(index))?))?;
        Ok(String::from_utf8(listed)?
            .lines()
            .filter_map(|line| Some(line.split(' ').nth(1)?.to_owned()))
            .collect())
    }

    /// Checks every object, and changes nothing.
    pub fn is_torn(&self) -> bool {
        !self.torn(self.files().keys()).is_empty()
    }

    pub fn drop_torn(&self) -> Result<()> {
        let files = self.files();
        Ok(self
            .torn(files.keys())
            .iter()
            .filter(|file| files.contains_key(*file))
            .try_for_each(|file| fs::remove_file(self.folder.join(file)))?)
    }

    /// Deletes the files that are torn, since git would take their objects for present. None if all is as it was
    /// left, and otherwise whether any was torn.
    pub fn heal(&self) -> Result<Option<bool>> {
        let files = self.files();
        if files == *self.sound() {
            return Ok(None);
        }
        self.lay_out()?;
        self.forget_refs();
        let suspects =
            Vec::from_iter(files.iter().filter(|(file, facts)| self.sound().get(*file) != Some(facts)));
        let torn = self.torn(suspects.into_iter().map(|(file, _)| file));
        let is_leftover =
            |file: &&PathBuf| file.file_name().is_some_and(|name| name.to_string_lossy().contains("tmp"));
        for file in torn.iter().chain(files.keys().filter(is_leftover)) {
            fs::remove_file(self.folder.join(file)).ok();
        }
        *self.sound() = self.files();
        Ok(Some(!torn.is_empty()))
    }

    /// A store of format 1 has a ref for each checkpoint.
    fn forget_refs(&self) {
        fs::remove_dir_all(self.folder.join("refs/checkpoints")).ok();
        fs::remove_file(self.folder.join("packed-refs")).ok();
    }

    pub fn needs_packing(&self) -> bool {
        self.sound().len() > MANY_FILES
    }

    /// Joins the small packs, and leaves the large ones alone.
    pub fn pack(&self) -> Result<()> {
        let repack = [
            "-c",
            "pack.threads=1",
            "-c",
            "pack.writeReverseIndex=false",
            "repack",
            "-d",
            "-n",
            "-q",
            "--geometric=2",
        ];
        let packed = self.git.text(&repack);
        self.heal()?;
        packed.map(drop)
    }

    /// The objects of these checkpoints, each with its path.
    pub fn reachable<'a>(&self, kept: impl IntoIterator<Item = &'a Checkpoint>) -> Result<String> {
        let list = ["rev-list", "--objects", "--missing=allow-any", "--ignore-missing", "--stdin"];
        self.git.given(&list, kept.into_iter().map(|checkpoint| &checkpoint.0))
    }

    /// Drops all objects but these, which [`Self::reachable`] has listed.
    pub fn prune(&self, needed: &str) -> Result<()> {
        let ids = HashSet::<&str>::from_iter(needed.lines().filter_map(|line| line.get(..EMPTY_TREE.len())));
        let remove = |is_doomed: &dyn Fn(&Path) -> bool| {
            for file in self.files().into_keys().filter(|file| is_doomed(file)) {
                fs::remove_file(self.folder.join(&file))?;
                self.sound().remove(&file);
            }
            anyhow::Ok(())
        };
        // Start with deletions, which free disk space without needing any.
        for index in self.files().keys().filter(|file| file.extension().is_some_and(|ending| ending == "idx"))
        {
            if !self.ids_in(index)?.iter().any(|id| ids.contains(id.as_str())) {
                remove(&|file| file.with_extension("idx") == *index)?;
            }
        }
        let name = self
            .writing(|| self.git.given(&["pack-objects", "--quiet", "objects/pack/pack"], needed.lines()))?;
        ensure!(!name.is_empty(), "git wrote no pack");
        remove(&|file| !name.lines().any(|name| file.to_string_lossy().contains(name)))?;
        *self.sound() = self.files();
        Ok(())
    }
}
