//! Servers of a test's own on loopback, which stand in for the network outside a sandbox.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    process::{Child, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use serde_json::Value;

use super::{Home, real::python, text, until};

/// A script of `tests/services`, which prints a line once it is ready.
pub struct Service {
    pub said: String,
    process: Child,
}

impl Service {
    pub fn start(home: &Home, script: &str, args: &[&str]) -> Self {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/services").join(script);
        let mut command = home.command(python());
        command.arg(script).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let said = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { said, process }
    }

    /// Sets it as the home's, with its login. It logs to `proxy.log`.
    pub fn proxy(home: &mut Home) -> Self {
        let proxy = Self::start(home, "proxy.py", &[home.path("proxy.log").to_str().unwrap()]);
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            home.set(name, &format!("http://me:secret@127.0.0.1:{}", proxy.said));
        }
        proxy
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

/// Counts the connections that reach a server.
pub struct StandIn {
    pub port: u16,
    connections: Arc<AtomicUsize>,
    _behind: Option<Service>,
}

impl StandIn {
    /// Serves the home's folder `served`, in which `page` has "served". `tls` is a certificate and its key.
    pub fn files(home: &Home, tls: &[&str]) -> Self {
        home.write("served/page", "served");
        let files =
            Service::start(home, "files.py", &[&[home.path("served").to_str().unwrap()], tls].concat());
        let counting = Self::before(files.said.parse().unwrap());
        Self { _behind: Some(files), ..counting }
    }

    pub fn before(server: u16) -> Self {
        let (listener, connections) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
        let (port, counted) = (listener.local_addr().unwrap().port(), connections.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                counted.fetch_add(1, SeqCst);
                let Ok(server) = TcpStream::connect(("127.0.0.1", server)) else { return };
                for (mut from, mut to) in
                    [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
                {
                    std::thread::spawn(move || {
                        std::io::copy(&mut from, &mut to).ok();
                        to.shutdown(Shutdown::Write).ok();
                    });
                }
            }
        });
        Self { port, connections, _behind: None }
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}

/// The body of a page on loopback.
pub fn try_get(port: u64) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(format!("localhost:{port}")).ok()?, String::new());
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer)).ok()?;
    Some(answer.split_once("\r\n\r\n")?.1.to_owned())
}

#[track_caller]
pub fn get(port: u64) -> String {
    try_get(port).expect("it answers")
}

impl Home {
    /// With curl and Python, and `./fetch URL`, which the classifier takes for the project's own code.
    pub fn networked() -> Self {
        let home = Self::sandboxed();
        home.add_clients();
        home
    }

    pub fn add_clients(&self) {
        self.link_tools(&["curl"]);
        self.write("repo/fetch", "#!/bin/sh\nexec curl -sS \"$@\"\n");
        self.shell(&format!("chmod +x fetch; ln -s {} ../bin/python3", python()));
    }

    /// Waits for the oldest approval, which must be for a connection to this place.
    #[track_caller]
    pub fn network_card(&self, destination: &str) -> Value {
        let card = self.approval();
        let place = text(&card["summary"]).split(' ').next().unwrap();
        assert_eq!((text(&card["kind"]), place), ("network", destination), "{card}");
        card
    }

    #[track_caller]
    pub fn answer_network(&self, destination: &str, answer: &[&str]) {
        self.ok(&[answer, &[text(&self.network_card(destination)["id"])]].concat());
    }

    /// The port of this machine that leads to one of the session's, once there is one.
    #[track_caller]
    pub fn forwarded(&self, session: &str, inside: u16) -> u64 {
        until("a forwarded port", || {
            self.session(session)["ports"].as_array()?.iter().find(|port| port["inside"] == inside)?["host"]
                .as_u64()
        })
    }

    /// Each decision on a connection, as `place resolution decider`.
    pub fn network_log(&self) -> Vec<String> {
        let line = |one: Value| {
            let place = text(&one["summary"]).split(' ').next().unwrap().to_owned();
            format!("{place} {} {}", text(&one["resolution"]), text(&one["by"]))
        };
        self.list(&["approval", "log"]).into_iter().filter(|one| one["kind"] == "network").map(line).collect()
    }
}

/// A server that answers each request with its first argument, and echoes what follows an upgrade.
pub const SERVER: &str = "const [, , words, port, host] = process.argv;
const server = require('http').createServer((request, response) => {
  response.end(words);
  if (request.url == '/close') server.close();
});
server.on('upgrade', (_, socket) => {
  socket.write('HTTP/1.1 101 Switching Protocols\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n\\r\\n');
  socket.pipe(socket);
});
server.listen(port, host);
setInterval(() => {}, 1e9);";

/// Sends 3 MB through an upgraded connection to [`SERVER`], and expects them back.
pub fn echoes_after_an_upgrade(port: u64) {
    let mut stream = TcpStream::connect(format!("localhost:{port}")).unwrap();
    stream
        .write_all(b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
        .unwrap();
    let mut reader = BufReader::new(stream.try_clone().unwrap());
    let head =
        Vec::from_iter(reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
    assert!(head[0].contains("101"), "{head:?}");
    let (sent, mut echoed) = (Vec::from_iter((0..3_000_000_u32).map(|at| (at % 251) as u8)), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| stream.write_all(&sent).and_then(|()| stream.shutdown(Shutdown::Write)).unwrap());
        reader.read_to_end(&mut echoed).unwrap();
    });
    assert!(echoed == sent, "{} of {} bytes came back", echoed.len(), sent.len());
}
