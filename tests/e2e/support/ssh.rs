//! Another machine: a scratch home behind a real sshd on loopback, and a link to it that a test can break.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    ops::Deref,
    process::{Child, Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use super::{Home, until};

pub struct Far {
    pub home: Home,
    pub link: Arc<Link>,
    /// That of the link.
    pub port: u16,
    sshd: Child,
}

#[derive(Default)]
pub struct Link {
    open: Mutex<Vec<TcpStream>>,
    /// Nothing passes, and nothing is closed.
    pub is_frozen: AtomicBool,
    /// Only what comes from the far side is lost.
    pub is_deaf: AtomicBool,
    /// Bytes from the far side.
    pub received: AtomicUsize,
}

impl Link {
    pub fn cut(&self) {
        self.open.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    /// Ends the connections that have lost bytes, and lets new ones through.
    pub fn mend(&self) {
        self.is_frozen.store(false, SeqCst);
        self.is_deaf.store(false, SeqCst);
        self.cut();
    }

    fn relay(self: Arc<Self>, listener: TcpListener, port: u16) {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { return };
            let copy = |stream: &TcpStream| stream.try_clone().unwrap();
            self.open.lock().unwrap().extend([copy(&near), copy(&far)]);
            for (from, to, is_inward) in [(copy(&near), copy(&far), false), (far, near, true)] {
                let link = self.clone();
                std::thread::spawn(move || link.pass(from, to, is_inward));
            }
        }
    }

    fn pass(&self, mut from: TcpStream, mut to: TcpStream, is_inward: bool) {
        to.set_nodelay(true).unwrap();
        let mut piece = [0; 16384];
        while let Ok(count @ 1..) = from.read(&mut piece) {
            if !(self.is_frozen.load(SeqCst) || is_inward && self.is_deaf.load(SeqCst)) {
                self.received.fetch_add(count * usize::from(is_inward), SeqCst);
                to.write_all(&piece[..count]).ok();
            }
        }
        to.shutdown(Shutdown::Both).ok();
    }
}

impl Deref for Far {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

fn make_key(home: &Home, file: &str) -> String {
    let mut keygen = home.command(which::which("ssh-keygen").unwrap());
    assert!(
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(home.path(file)).status().unwrap().success()
    );
    home.read(&format!("{file}.pub")).unwrap()
}

pub fn append(home: &Home, file: &str, text: &str) {
    home.write(file, home.read(file).unwrap_or_default() + text);
}

/// ssh takes its settings from the real home, whatever HOME is, unless it is given others.
fn equip(near: &Home) {
    make_key(near, "key");
    let root = near.root.display();
    near.program(
        "ssh",
        &format!("exec {} -F {root}/ssh_config \"$@\"", which::which("ssh").unwrap().display()),
    );
    near.write(
        "ssh_config",
        format!(
            "HostName 127.0.0.1\nIdentityFile {root}/key\nIdentitiesOnly yes\nUserKnownHostsFile {root}/known_hosts\n\
             GlobalKnownHostsFile /dev/null\nKexAlgorithms curve25519-sha256\nUser {}\n",
            user()
        ),
    );
}

/// `tests/run` makes an ordinary user look like root, as whom sshd would need more than a user namespace has.
fn user() -> String {
    std::env::var("PILOTHOUSE_TEST_USER").unwrap_or("root".to_owned())
}

impl Far {
    /// `near` knows it as the destination `name`, and has saved it as a host.
    pub fn saved(near: &Home, name: &str) -> Self {
        let far = Self::behind_ssh(Home::new(), near, name);
        near.ok(&["host", "add", name, "--cwd", far.path("repo").to_str().unwrap()]);
        far
    }

    pub fn behind_ssh(home: Home, near: &Home, name: &str) -> Self {
        if !near.path("key").exists() {
            equip(near);
        }
        let (root, key) = (home.root.display(), make_key(&home, "host_key"));
        home.write("authorized_keys", near.read("key.pub").unwrap());
        // The system's profile would bring the machine's own agents onto the PATH.
        home.write("home/.profile", format!("PATH={root}/bin\n"));
        let variables = String::from_iter(home.env.iter().map(|(name, value)| format!(" {name}={value}")));
        home.write(
            "sshd_config",
            format!(
                "ListenAddress 127.0.0.1\nHostKey {root}/host_key\nAuthorizedKeysFile {root}/authorized_keys\nPidFile none\n\
                 StrictModes no\nUsePAM no\nPermitUserRC no\nPermitRootLogin yes\nPrintMotd no\nPrintLastLog no\nSetEnv SHELL=/bin/sh{variables}\n"
            ),
        );
        let (sshd, own_port) = until("sshd to listen", || start_sshd(&home));
        let (listener, link) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Link::default()));
        let (port, relaying) = (listener.local_addr().unwrap().port(), link.clone());
        std::thread::spawn(move || relaying.relay(listener, own_port));
        append(near, "ssh_config", &format!("Host {name}\nPort {port}\n"));
        append(near, "known_hosts", &format!("[127.0.0.1]:{port} {key}"));
        Self { home, link, port, sshd }
    }
}

/// None if another test has taken the port meanwhile.
fn start_sshd(home: &Home) -> Option<(Child, u16)> {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = Command::new(which::which("env").unwrap());
    match user() {
        root if root == "root" => std::fs::create_dir_all("/run/sshd").unwrap(),
        user => drop(
            command
                .arg(which::which("unshare").unwrap())
                .arg(format!("--map-user={user}"))
                .arg("--map-group=1"),
        ),
    }
    command.args(["/usr/sbin/sshd", "-D", "-p", &port.to_string(), "-f"]).arg(home.path("sshd_config"));
    home.write("sshd.log", "");
    let mut sshd =
        command.arg("-E").arg(home.path("sshd.log")).env_clear().stdin(Stdio::null()).spawn().unwrap();
    let listens = until("sshd to start", || match (sshd.try_wait().unwrap(), home.read("sshd.log")?) {
        (None, log) => log.contains("Server listening").then_some(true),
        (Some(status), log) => {
            assert!(log.contains("Address already in use"), "sshd ended with {status}: {log}");
            Some(false)
        }
    });
    listens.then_some((sshd, port))
}

impl Drop for Far {
    fn drop(&mut self) {
        self.sshd.kill().and_then(|()| self.sshd.wait()).ok();
        self.link.cut();
    }
}
