//! Carries TCP connections over a link between two machines, beside its frames, so that a session's port on a host
//! can be opened here.

use std::{collections::HashMap, io, net::Ipv4Addr, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::TryFutureExt;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::{Semaphore, mpsc},
    task::{AbortHandle, JoinSet},
};

use super::{Broken, Lane, Wire, encode};
use crate::model::limits;

const PIECE: usize = 16 * limits::KIB;
/// The most pieces of one connection in flight, so that a connection which is not read holds up no other.
const WINDOW: usize = 32;
/// How each line of a tunnel starts, and no frame does.
const MARK: &[u8] = br#"{"tunnel":"#;

#[derive(Serialize, Deserialize)]
struct Message {
    tunnel: u64,
    step: Step,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    /// Opens a connection to this port of the other machine's loopback.
    Open(u16),
    /// A piece in base64. An empty piece ends its direction.
    Data(String),
    /// A piece was passed on.
    Taken,
    Reset,
}

/// A connection to this machine, with the port there that it is meant for.
type Accepted = (TcpStream, u16);

pub struct Entrance(mpsc::Sender<Accepted>);

impl Entrance {
    /// Sends a connection to `port` on the other machine, and says whether the link is still there.
    pub async fn admit(&self, stream: TcpStream, port: u16) -> bool {
        // A connection that still waits for its tunnel when the link is cut is reset too.
        stream.set_zero_linger().ok();
        self.0.send((stream, port)).await.is_ok()
    }
}

struct Tunnel {
    incoming: mpsc::Sender<Vec<u8>>,
    credit: Arc<Semaphore>,
    task: AbortHandle,
}

pub struct Tunnels {
    /// Only the far end dials, so that no host can reach this machine's ports.
    is_far_end: bool,
    last: u64,
    open: HashMap<u64, Tunnel>,
    tasks: JoinSet<u64>,
    outgoing: (mpsc::Sender<Message>, mpsc::Receiver<Message>),
    accepted: (mpsc::Sender<Accepted>, mpsc::Receiver<Accepted>),
}

impl Tunnels {
    fn new(is_far_end: bool) -> Self {
        let (outgoing, accepted) = (mpsc::channel(1), mpsc::channel(1));
        Self { is_far_end, last: 0, open: HashMap::new(), tasks: JoinSet::new(), outgoing, accepted }
    }

    pub fn near_end() -> Self {
        Self::new(false)
    }

    pub fn far_end() -> Self {
        Self::new(true)
    }

    pub fn entrance(&self) -> Entrance {
        Entrance(self.accepted.0.clone())
    }

    /// Turns the wire once, and gives a line if one has come that is no tunnel's. Safe to cancel.
    pub async fn turn<R: AsyncRead + Unpin, W: AsyncWrite + Unpin>(
        &mut self,
        wire: &mut Wire<R, W>,
    ) -> Result<Option<Vec<u8>>, Broken> {
        let has_room = wire.has_room(Lane::Tunnels);
        let message = tokio::select! {
            biased;
            line = wire.turn() => match line? {
                Some(line) if line.starts_with(MARK) => {
                    self.take(serde_json::from_slice(&line).map_err(|_| Broken::Damaged)?);
                    None
                }
                line => return Ok(line),
            },
            Some((stream, port)) = self.accepted.1.recv() => {
                self.last += 1;
                self.begin(self.last, async { Ok(stream) });
                Some(Message { tunnel: self.last, step: Step::Open(port) })
            }
            Some(ended) = self.tasks.join_next() => {
                ended.ok().map(|tunnel| self.open.remove(&tunnel));
                None
            }
            message = self.outgoing.1.recv(), if has_room => message,
        };
        if let Some(message) = message {
            wire.queue(Lane::Tunnels, &encode(&message).expect("it is plain data"));
        }
        Ok(None)
    }

    fn take(&mut self, Message { tunnel, step }: Message) {
        match (step, self.open.get(&tunnel)) {
            (Step::Open(port), None) if self.is_far_end => {
                self.begin(tunnel, TcpStream::connect((Ipv4Addr::LOCALHOST, port)))
            }
            (Step::Data(text), Some(own))
                if BASE64_STANDARD.decode(&text).is_ok_and(|piece| own.incoming.try_send(piece).is_ok()) => {}
            (Step::Taken, Some(own)) => own.credit.add_permits(1),
            _ => {
                if let Some(own) = self.open.remove(&tunnel) {
                    own.task.abort();
                }
            }
        }
    }

    fn begin(&mut self, tunnel: u64, stream: impl Future<Output = io::Result<TcpStream>> + Send + 'static) {
        let (incoming, received) = mpsc::channel(WINDOW);
        let credit = Arc::new(Semaphore::new(WINDOW));
        let outgoing = self.outgoing.0.clone();
        let own_credit = credit.clone();
        let task = self.tasks.spawn(async move {
            let send =
                |step| outgoing.send(Message { tunnel, step }).map_err(|_| io::ErrorKind::BrokenPipe.into());
            if async { carry(stream.await?, received, &own_credit, &send).await }.await.is_err() {
                send(Step::Reset).await.ok();
            }
            tunnel
        });
        self.open.insert(tunnel, Tunnel { incoming, credit, task });
    }
}

async fn carry<F: Future<Output = io::Result<()>>>(
    mut stream: TcpStream,
    mut received: mpsc::Receiver<Vec<u8>>,
    credit: &Semaphore,
    send: impl Fn(Step) -> F,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    // Unless it ends in order, it is reset, so that a cut answer does not look whole.
    stream.set_zero_linger()?;
    let (mut input, mut output) = stream.split();
    let there = async {
        let mut piece = vec![0; PIECE];
        loop {
            credit.acquire().await.map_err(io::Error::other)?.forget();
            let length = input.read(&mut piece).await?;
            send(Step::Data(BASE64_STANDARD.encode(&piece[..length]))).await?;
            if length == 0 {
                return io::Result::Ok(());
            }
        }
    };
    let back = async {
        while let Some(piece) = received.recv().await.filter(|piece| !piece.is_empty()) {
            // What was sent before this side stopped reading is still to be carried.
            output.write_all(&piece).await.ok();
            send(Step::Taken).await?;
        }
        output.shutdown().await.or(Ok(()))
    };
    tokio::try_join!(there, back)?;
    Ok(rustix::net::sockopt::set_socket_linger(&stream, None)?)
}
