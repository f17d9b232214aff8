//! Splits a byte stream into lines, in bounded memory.

use std::io;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::model::{limits, text::Ends};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Whole(String),
    /// The two ends of a line past the limit, with a mark between them.
    Clipped(String),
}

pub struct LineReader<R> {
    source: R,
    /// Not a `BufReader`, which zeroes all its room and so makes it resident, for each idle agent too.
    buffer: Vec<u8>,
    consumed: usize,
    limit: usize,
    line: Vec<u8>,
    /// Takes the place of `line` once that is past the limit.
    overlong: Option<Ends>,
    /// The stream has ended, so a line that came last had no newline.
    pub has_ended: bool,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(source: R, limit: usize) -> Self {
        Self {
            source,
            buffer: Vec::with_capacity(32 * limits::KIB),
            consumed: 0,
            limit,
            line: Vec::new(),
            overlong: None,
            has_ended: false,
        }
    }

    /// Whether the next line can be had without waiting.
    pub fn has_line(&self) -> bool {
        memchr::memchr(b'\n', &self.buffer[self.consumed..]).is_some()
    }

    /// The next line, or none at the end. A last line without a newline counts. Safe to cancel.
    pub async fn next(&mut self) -> io::Result<Option<Line>> {
        loop {
            if self.consumed == self.buffer.len() {
                self.buffer.clear();
                self.consumed = 0;
                self.source.read_buf(&mut self.buffer).await?;
            }
            let chunk = &self.buffer[self.consumed..];
            if chunk.is_empty() {
                self.has_ended = true;
                return Ok((!self.line.is_empty() || self.overlong.is_some()).then(|| self.finish()));
            }
            let end = memchr::memchr(b'\n', chunk);
            let taken = end.unwrap_or(chunk.len());
            self.line.extend_from_slice(&chunk[..taken]);
            self.consumed += taken + usize::from(end.is_some());
            if self.overlong.is_some() || self.line.len() > self.limit {
                let ends =
                    self.overlong.get_or_insert_with(|| Ends::new((self.limit / 2).min(4 * limits::KIB)));
                ends.push(&std::mem::take(&mut self.line));
            }
            if end.is_some() {
                return Ok(Some(self.finish()));
            }
        }
    }

    fn finish(&mut self) -> Line {
        match self.overlong.take() {
            Some(ends) => Line::Clipped(ends.text()),
            None => Line::Whole(String::from_utf8_lossy(&std::mem::take(&mut self.line)).into_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    /// Reads `bytes` through a pipe that passes `chunk` of them at a time.
    async fn read(bytes: &[u8], chunk: usize, limit: usize) -> Vec<Line> {
        let (mut input, output) = tokio::io::duplex(chunk);
        let write = async move { input.write_all(bytes).await.unwrap() };
        let read = async {
            let (mut reader, mut lines) = (LineReader::new(output, limit), Vec::new());
            while let Some(line) = reader.next().await.unwrap() {
                lines.push(line);
            }
            lines
        };
        tokio::join!(write, read).1
    }

    #[tokio::test]
    async fn lines_are_the_same_wherever_the_stream_is_split() {
        let bytes =
            ["会话\n".as_bytes(), b"bad \xff\n", b"0123456789abcdefghij\n", b"after\n", b"torn"].concat();
        let whole = |text: &str| Line::Whole(text.to_owned());
        for chunk in 1..=bytes.len() {
            let clipped = Line::Clipped("01234\n[… 10 bytes clipped …]\nfghij".to_owned());
            let expected = [whole("会话"), whole("bad \u{fffd}"), clipped, whole("after"), whole("torn")];
            assert_eq!(read(&bytes, chunk, 10).await, expected, "in chunks of {chunk}");
        }
    }
}
