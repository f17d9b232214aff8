//! The limits on size that several modules share. `docs/limits.md` states them for users.

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// A longer prompt is refused.
pub const PROMPT: usize = 2 * MIB;
/// The most that model providers accept for one image.
pub const IMAGE: usize = 5 * MIB;
/// Keeps a prompt's images, in base64, well inside [`AGENT_LINE`] when an agent echoes them.
pub const IMAGES: usize = 4;
/// A longer line from an agent is not parsed; its two ends are kept.
pub const AGENT_LINE: usize = 32 * MIB;
/// An agent's output that no daemon has stored yet. Past this, the agent waits.
pub const SPOOL: usize = MIB;
/// A tool's output and an unknown line are clipped to this.
pub const OUTPUT: usize = 64 * KIB;
/// A message, or the diffs of one edit together, are clipped to this.
pub const TEXT: usize = 256 * KIB;
/// One action or event, as JSON. A larger action cannot be shown whole, so it is denied; a larger
/// event is kept as clipped text.
pub const RECORD: usize = MIB;
/// Room for a prompt in which JSON escapes every byte.
pub const FRAME: usize = 16 * MIB;
/// A program in a pane cannot copy more.
pub const CLIPBOARD: usize = MIB;
/// A longer command is not classified; the kernel passes no longer argument to a shell.
pub const COMMAND: usize = 128 * KIB;
/// The depth of substitutions, compound commands and wrappers inside one another.
pub const NESTING: usize = 10;
/// The work that one command may take. A simple command is two steps, each time a loop comes to it.
pub const STEPS: usize = 2000;
/// Folder entries that are looked at for the globs of one command.
pub const GLOB_ENTRIES: usize = 10_000;
/// Folder entries of a workspace that are looked through for secret files.
pub const WORKSPACE_ENTRIES: usize = 2_000_000;
/// The secret files of a workspace whose values are masked, the part of each that is read, and the values of all.
pub const SECRET_FILES: usize = 200;
pub const SECRET_FILE: usize = MIB;
pub const SECRET_VALUES: usize = 20_000;
/// A database up to this size is written anew when a session is removed. All work waits meanwhile.
pub const REWRITTEN_DATABASE: usize = 64 * MIB;
/// What `gh` or a push may print for a sandbox.
pub const BROKERED: usize = 4 * MIB;
/// One path. The kernel takes no longer one.
pub const PATH: usize = 4 * KIB;
/// One rule.
pub const PATTERN: usize = 2 * KIB;
/// One of an agent's own settings or state files. The state file grows with use.
pub const SETTINGS: usize = 32 * MIB;
/// The files of one skill, or of a profile that is copied, exported or imported.
pub const BUNDLE: usize = 64 * MIB;
/// A larger file is copied whole, outside git.
pub const LARGE_FILE: usize = 20 * MIB;
/// The bytes of the large files in one checkpoint, and of all copies that a workspace's store keeps.
pub const LARGE_FILES: usize = 1024 * MIB;
pub const LARGE_COPIES: usize = 4 * LARGE_FILES;
/// The ignored files in one checkpoint: how many, and the bytes of those that are not large.
pub const IGNORED_FILES: usize = 20_000;
pub const IGNORED_BYTES: usize = 256 * MIB;
/// A workspace with more files and folders, or more bytes to take in at once, gets no checkpoint.
pub const CHECKPOINTED_FILES: usize = 200_000;
pub const CHECKPOINT: usize = 2048 * MIB;
/// Files of one tool call that get an event each.
pub const CHANGE_EVENTS: usize = 200;
/// Files in one page of a diff, and in the list of an undo.
pub const DIFF_FILES: usize = 2000;
/// The hunks of one file, as JSON. A page of a diff ends once it has as much.
pub const DIFF: usize = 6 * MIB;
/// The bytes of all of a session's comments that are not yet sent.
pub const COMMENTS: usize = 64 * KIB;
/// The bytes of a folder of compiler output that a checkout gets as a plain copy.
pub const COPIED_CACHE: u64 = 512 * MIB as u64;
/// The hand-over that Pilothouse writes. One of the operator's can be as long as a prompt.
pub const HANDOVER: usize = 24 * KIB;
/// One entry of memory.
pub const ENTRY: usize = 16 * KIB;
/// An entry's author, source or ref.
pub const LABEL: usize = KIB;
/// Results of one search.
pub const RECALLED: usize = 500;
pub const LINKS: usize = 64;
/// A file that is edited as memory, or indexed in a knowledge folder.
pub const MEMORY_FILE: usize = 2 * MIB;
/// The files of one knowledge folder.
pub const KNOWLEDGE_FILES: usize = 50_000;
/// One file for `memory import`.
pub const MEMORY_IMPORT: usize = 256 * MIB;
/// Entries that wait for review. An agent that proposes more is refused.
pub const PROPOSALS: usize = 200;
/// One layer of what an agent is given. Codex cuts a longer one.
pub const CONTEXT_LAYER: usize = 32 * KIB;
/// The depth of `@path` imports inside one another.
pub const IMPORT_DEPTH: usize = 5;
/// Connections of one sandbox that wait for a decision.
pub const HELD_CONNECTIONS: usize = 1024;
/// Cards of one session for connections.
pub const NETWORK_CARDS: usize = 16;
/// Names that one sandbox has looked up, and can still connect to.
pub const NAMES: usize = 4096;
/// Ports that are forwarded from one sandbox.
pub const PORTS: usize = 64;
/// Hosts that are taken from a project's lock files.
pub const SOURCES: usize = 64;
pub const PANES: usize = 100;
/// Columns or rows of one terminal.
pub const TERMINAL_SIDE: u16 = 1000;
/// Lines of a terminal's history.
pub const SCROLLBACK: usize = 100_000;
/// Text that is captured or copied from a terminal at once.
pub const CAPTURE: usize = 6 * MIB;
/// Members of one team.
pub const MEMBERS: usize = 16;
/// Tasks that one task waits for.
pub const PARENTS: usize = 100;
/// The command of a check.
pub const CHECK: usize = 16 * KIB;
pub const COMMIT_MESSAGE: usize = 64 * KIB;
/// Checks of one target that run at once.
pub const PARALLEL_CHECKS: usize = 16;
/// Commits of one landing that are each checked, or whose messages each pass the hooks.
pub const CHECKED_COMMITS: usize = 50;
/// The end of a failed check's output or log, and one comment from a forge.
pub const FEEDBACK: usize = 16 * KIB;
/// An issue with its comments, and all feedback that goes to an agent in one task.
pub const TICKET: usize = 128 * KIB;
/// One answer of a forge. Of a longer log, the end is read.
pub const FORGE_ANSWER: usize = 16 * MIB;
/// Retries of one task, rounds of its check, and its pauses for a rate limit or a budget, each.
pub const ATTEMPTS: u32 = 20;
/// Prompts that bring an ACP agent the messages of denials, in one turn. One that tries again after each would never end.
pub const FOLLOW_UPS: u32 = 20;
pub const SCHEDULES: usize = 1000;
/// Rows of each kind in the report of an absence.
pub const AWAY_ROWS: usize = 100;
/// Characters in one message from a channel.
pub const CHAT_MESSAGE: usize = 10_000;
/// The attachments of one such message, and the bytes of each.
pub const CHAT_FILES: usize = 10;
pub const CHAT_FILE: usize = 20 * MIB;
/// Tasks that wait in the session of one chat thread.
pub const CHAT_TASKS: usize = 50;
/// Characters in the name of a session or a profile.
pub const NAME: usize = 48;

pub fn check_prompt(text: &str) -> anyhow::Result<()> {
    anyhow::ensure!(!text.trim().is_empty(), "the prompt is empty");
    check_prompt_size(text.len())
}

pub fn check_image_size(bytes: usize) -> anyhow::Result<()> {
    anyhow::ensure!(bytes <= IMAGE, "an image can have at most {} MiB", IMAGE / MIB);
    Ok(())
}

pub fn check_image_count(count: usize) -> anyhow::Result<()> {
    anyhow::ensure!(count <= IMAGES, "a prompt can have at most {IMAGES} images");
    Ok(())
}

pub fn check_parents(count: usize) -> anyhow::Result<()> {
    anyhow::ensure!(count <= PARENTS, "a task can wait for at most {PARENTS} others");
    Ok(())
}

pub fn check_entry(text: &str) -> anyhow::Result<()> {
    anyhow::ensure!(!text.trim().is_empty(), "the text is empty");
    anyhow::ensure!(
        text.len() <= ENTRY,
        "an entry has at most {} KiB; put a longer text in a knowledge folder",
        ENTRY / KIB
    );
    Ok(())
}

pub fn check_memory_file(bytes: usize) -> anyhow::Result<()> {
    anyhow::ensure!(bytes <= MEMORY_FILE, "it is over the limit of {} MiB", MEMORY_FILE / MIB);
    Ok(())
}

pub fn check_prompt_size(bytes: usize) -> anyhow::Result<()> {
    let limit = PROMPT / MIB;
    anyhow::ensure!(
        bytes <= PROMPT,
        "the prompt is over the limit of {limit} MiB; put the text in a file, and name that"
    );
    Ok(())
}
