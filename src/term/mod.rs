//! Terminals: a pseudo-terminal, and an emulator that keeps its screen while nobody looks.

mod copying;
mod emulator;
mod filter;
mod input;
mod render;
mod status;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, AsRawFd, OwnedFd},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use nix::{
    fcntl::OFlag,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    pty::{Winsize, grantpt, posix_openpt, ptsname_r, unlockpt},
    sys::termios::{InputFlags, SetArg, tcgetattr, tcsetattr},
    unistd::{Pid, tcgetpgrp},
};
use tokio::sync::watch;

use self::emulator::Emulator;
use crate::model::{Palette, ProgramStatus, Screen, Size, TerminalInput, limits, lock};

/// What programs in a terminal are told that it is. Every system knows this name.
pub const VARIABLES: [(&str, &str); 3] =
    [("TERM", "xterm-256color"), ("COLORTERM", "truecolor"), ("TERM_PROGRAM", "pilothouse")];
/// A PTY gives about this many bytes a read, so after such a read more are likely to follow.
const FULL_READ: usize = 4000;
const READS_BETWEEN_POLLS: u32 = 32;
/// What was copied while no cockpit showed the terminal must not replace the clipboard much later.
const COPY_LIFETIME: Duration = Duration::from_secs(5);
const FIRST_SIZE: Size = Size { columns: 80, rows: 24 };

/// A PTY with its emulator. Dropping it hangs up on the program.
pub struct Terminal {
    shared: Arc<Shared>,
    /// A byte wakes the thread, and closing it ends the thread.
    waker: io::PipeWriter,
    /// Counts the inputs.
    inputs: AtomicU64,
}

struct Shared {
    master: File,
    emulator: Mutex<Emulator>,
    /// Says whether the program's side has closed, and all that it wrote is on the screen.
    changed: watch::Sender<bool>,
    status: watch::Sender<Option<ProgramStatus>>,
}

impl Terminal {
    /// Also gives the PTY's slave side, for the program.
    pub fn open(history: usize, palette: Palette) -> Result<(Self, OwnedFd)> {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let slave = nix::fcntl::open(
            ptsname_r(&master)?.as_str(),
            OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC,
            nix::sys::stat::Mode::empty(),
        )?;
        let mut settings = tcgetattr(&slave)?;
        settings.input_flags |= InputFlags::IUTF8;
        tcsetattr(&slave, SetArg::TCSANOW, &settings)?;
        let master = File::from(OwnedFd::from(master));
        let emulator = Mutex::new(Emulator::new(FIRST_SIZE, history, palette));
        let shared = Arc::new(Shared {
            master,
            emulator,
            changed: watch::Sender::new(false),
            status: watch::Sender::default(),
        });
        let (woken, waker) = io::pipe()?;
        shared.set_pty_size(FIRST_SIZE)?;
        let own = shared.clone();
        std::thread::Builder::new().name("terminal".into()).spawn(move || own.read_output(woken))?;
        Ok((Self { shared, waker, inputs: AtomicU64::new(0) }, slave))
    }

    pub fn changes(&self) -> watch::Receiver<bool> {
        self.shared.changed.subscribe()
    }

    pub fn status(&self) -> watch::Receiver<Option<ProgramStatus>> {
        self.shared.status.subscribe()
    }

    /// What the program has just asked to put on the clipboard.
    pub fn copied(&self) -> Option<String> {
        let emulator = self.shared.lock();
        emulator.copied.as_ref().filter(|(_, at)| at.elapsed() < COPY_LIFETIME).map(|(text, _)| text.clone())
    }

    pub fn inputs(&self) -> u64 {
        self.inputs.load(Relaxed)
    }

    pub fn screen(&self) -> Screen {
        self.shared.lock().guarded(|emulator| emulator.screen()).unwrap_or_default()
    }

    pub fn capture(&self, with_history: bool) -> String {
        self.shared.lock().guarded(|emulator| emulator.text(with_history)).unwrap_or_default()
    }

    /// Shows a message of ours.
    pub fn print(&self, text: &str) {
        self.shared
            .lock()
            .feed(format!("{}\n", crate::model::text::visible(text)).replace('\n', "\r\n").as_bytes());
        self.shared.changed.send_modify(|_| {});
    }

    pub fn set_palette(&self, palette: Palette) {
        self.shared.lock().palette = palette;
    }

    pub fn resize(&self, size: Size) {
        let mut emulator = self.shared.lock();
        if let Some(size) = emulator.guarded(|emulator| emulator.resize(size)).flatten() {
            self.shared.set_pty_size(size).ok();
            self.shared.changed.send_modify(|_| {});
        }
    }

    /// Gives the text that the input has copied, if any.
    pub fn input(&self, input: &TerminalInput) -> Result<Option<String>> {
        let mut emulator = self.shared.lock();
        ensure!(
            emulator.unsent.len() <= limits::PROMPT,
            "its program has not read the last {} MiB",
            limits::PROMPT / limits::MIB
        );
        let was_waiting = !emulator.unsent.is_empty();
        let was_scrolled = emulator.is_scrolled_or_selected();
        let copied = emulator.guarded(|emulator| emulator.input(input)).transpose()?.flatten();
        self.inputs.fetch_add(1, Relaxed);
        self.shared.publish_status(&emulator);
        if was_scrolled || emulator.is_scrolled_or_selected() {
            self.shared.changed.send_modify(|_| {});
        }
        self.shared.flush(&mut emulator);
        if !was_waiting && !emulator.unsent.is_empty() {
            (&self.waker).write_all(b"w")?;
        }
        Ok(copied)
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Emulator> {
        lock(&self.emulator)
    }

    #[expect(unsafe_code, reason = "only an ioctl sets a terminal's size")]
    fn set_pty_size(&self, size: Size) -> nix::Result<()> {
        nix::ioctl_write_ptr_bad!(set_size, nix::libc::TIOCSWINSZ, Winsize);
        let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the descriptor is open, and the pointer is to a live `Winsize`.
        unsafe { set_size(self.master.as_raw_fd(), &size) }.map(drop)
    }

    /// Says whether the status has changed.
    fn publish_status(&self, emulator: &Emulator) -> bool {
        let new = emulator.records.status();
        self.status.send_if_modified(|old| {
            let differs = old.as_ref() != new;
            if differs {
                *old = new.cloned();
            }
            differs
        })
    }

    /// A program that is killed cannot clear its status, so that goes when the shell takes the terminal back.
    /// `owner` is the foreground process group at the last change.
    fn follow_status(&self, emulator: &mut Emulator, owner: &mut Option<Pid>) {
        if self.publish_status(emulator) {
            *owner = tcgetpgrp(&self.master).ok();
        } else if owner.take_if(|owner| tcgetpgrp(&self.master) != Ok(*owner)).is_some() {
            emulator.records.program_has_ended();
            self.publish_status(emulator);
        }
    }

    /// Writes as much of the unsent input as the program takes now.
    fn flush(&self, emulator: &mut Emulator) {
        if *self.changed.borrow() {
            emulator.unsent.clear();
        }
        while !emulator.unsent.is_empty()
            && let Ok(written @ 1..) = (&self.master).write(&emulator.unsent)
        {
            emulator.unsent.drain(..written);
        }
    }

    fn read_output(&self, mut woken: io::PipeReader) {
        let mut piece = vec![0; 16 * limits::KIB];
        let mut wanted = PollFlags::POLLIN;
        let mut deadline = None::<Instant>;
        let (mut reads, mut owner) = (0_u32, None);
        loop {
            // During a flood most polls are skipped. The rest notice that the terminal was dropped.
            if reads.is_multiple_of(READS_BETWEEN_POLLS) {
                let mut sources =
                    [PollFd::new(self.master.as_fd(), wanted), PollFd::new(woken.as_fd(), PollFlags::POLLIN)];
                let timeout = deadline
                    .and_then(|at| PollTimeout::try_from(at.saturating_duration_since(Instant::now())).ok());
                poll(&mut sources, timeout).ok();
                if sources[1].any() == Some(true) && matches!(woken.read(&mut piece), Ok(0)) {
                    break;
                }
            }
            let length = match (&self.master).read(&mut piece) {
                Ok(length @ 1..) => length,
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) =>
                {
                    0
                }
                _ => break,
            };
            reads = if length < FULL_READ { 0 } else { reads.wrapping_add(1) };
            let mut emulator = self.lock();
            deadline = emulator.guarded(|emulator| emulator.feed(&piece[..length])).flatten();
            self.follow_status(&mut emulator, &mut owner);
            self.flush(&mut emulator);
            wanted = if emulator.unsent.is_empty() {
                PollFlags::POLLIN
            } else {
                PollFlags::POLLIN | PollFlags::POLLOUT
            };
            drop(emulator);
            self.changed.send_modify(|_| {});
        }
        self.lock().guarded(Emulator::end_update);
        self.changed.send_replace(true);
    }
}
