//! A program's connection to the router: what it has sent while it was held, and carrying it on.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    time::{Instant, timeout},
};

use crate::model::limits;

const PIECE: usize = 128 * limits::KIB;
/// A program that closes sooner has sent all that it meant to. One that closes later has given up.
const QUICK_CLOSE: Duration = Duration::from_millis(500);
/// How long to wait for the first bytes of a refused connection, and for the program to read the refusal.
const FIRST_BYTES: Duration = Duration::from_millis(200);
const LINGER: Duration = Duration::from_secs(2);
/// TLS's fatal alert `access_denied`.
const TLS_REFUSAL: [u8; 7] = [21, 3, 3, 0, 2, 2, 49];

pub struct Client {
    pub stream: TcpStream,
    /// Read, and not passed on yet.
    pub early: Vec<u8>,
    since: Instant,
}

impl Client {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream, early: Vec::new(), since: Instant::now() }
    }

    /// Says whether more has come. Safe to cancel.
    pub async fn read_more(&mut self) -> io::Result<bool> {
        Ok(self.stream.read_buf(&mut self.early).await? > 0)
    }

    /// Returns once the program has given up, so that its request is not sent when nobody expects that any more.
    pub async fn given_up(&self) {
        // This interest is met by a close, however much is unread.
        self.stream.ready(Interest::PRIORITY).await.ok();
        if self.since.elapsed() < QUICK_CLOSE {
            if !self.early.is_empty() || self.stream.peek(&mut [0]).await.is_ok_and(|count| count > 0) {
                std::future::pending().await
            }
            // It may only have looked whether the port is open, or it may wait for a greeting.
            tokio::time::sleep(QUICK_CLOSE).await;
        }
    }

    /// Says no in the program's own protocol, where that is known.
    pub async fn refuse(mut self, message: &str) {
        if self.early.is_empty() {
            timeout(FIRST_BYTES, self.read_more()).await.ok();
        }
        let mut request = httparse::Request::new(&mut []);
        request.parse(&self.early).ok();
        let refusal = match &self.early[..] {
            [22, 3, ..] => TLS_REFUSAL.to_vec(),
            _ if request.version.is_some() => {
                let body = format!("pilothouse: {message}\n");
                let head = "HTTP/1.1 403 Refused by Pilothouse\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close";
                format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).into_bytes()
            }
            _ => return self.reset(),
        };
        self.close_with(&refusal).await
    }

    /// Closing with unread bytes would reset the connection, and the last words with it.
    pub async fn close_with(mut self, last_words: &[u8]) {
        let close = async {
            self.stream.write_all(last_words).await?;
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        timeout(LINGER, close).await.ok();
    }

    /// An orderly end would look like an empty answer.
    pub fn reset(self) {
        self.stream.set_zero_linger().ok();
    }

    pub async fn join(self, mut server: TcpStream) {
        let Self { stream, early, .. } = self;
        if server.write_all(&early).await.is_ok() {
            drop(early);
            join(stream, server).await
        }
    }
}

/// Carries both directions until both have ended. A reset on one side is passed on to the other.
pub async fn join(mut one: TcpStream, mut other: TcpStream) {
    let (from_one, to_one) = one.split();
    let (from_other, to_other) = other.split();
    let (there, back) = tokio::join!(carry(from_one, to_other), carry(from_other, to_one));
    if there.is_err() || back.is_err() {
        [one, other].iter().for_each(|stream| drop(stream.set_zero_linger()));
    }
}

/// It has a buffer only while bytes flow, since most connections of an agent are idle.
pub async fn carry(from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    loop {
        let mut piece = from.readable().await.map(|()| Vec::with_capacity(PIECE))?;
        loop {
            match from.try_read_buf(&mut piece) {
                Ok(0) => return to.shutdown().await,
                // What the other side has sent before it stopped reading is still to be carried.
                Ok(_) if to.write_all(&piece).await.is_err() => return Ok(()),
                Ok(_) => piece.clear(),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => {
                    // This ends the other direction too.
                    rustix::net::shutdown(to.as_ref(), rustix::net::Shutdown::Read).ok();
                    return Err(error);
                }
            }
        }
    }
}
