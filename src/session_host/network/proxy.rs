//! A connection to the user's own proxy. The host that is asked of it is judged, and the request then goes on as it
//! was, with its login. Nothing follows that could name another host.

use std::io;

use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::{
    outbound::{Failure, Outbound, Target},
    stream::{Client, carry},
};
use crate::model::{Destination, limits};

const LONGEST_HEAD: usize = 32 * limits::KIB;
const HEADERS: usize = 128;
const SOCKS: u8 = 5;
const SOCKS_REFUSAL: [u8; 10] = [SOCKS, 2, 0, 1, 0, 0, 0, 0, 0, 0];
const SOCKS_SUCCESS: [u8; 10] = [SOCKS, 0, 0, 1, 0, 0, 0, 0, 0, 0];
const ESTABLISHED: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";

/// What is left to do once a request has been judged.
enum Next {
    Join(TcpStream),
    /// One plain request, whose head is sent already.
    Exchange(TcpStream, Body),
    Close(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Body {
    Bytes(u64),
    Chunked,
}

#[derive(Debug, PartialEq)]
struct Request {
    destination: Destination,
    /// The length of its head.
    length: usize,
    /// None for a tunnel.
    plain: Option<Plain>,
}

#[derive(Debug, PartialEq)]
struct Plain {
    /// The head for the proxy, and for a server inside. Both close the connection after the answer.
    for_proxy: Vec<u8>,
    for_server: Vec<u8>,
    body: Body,
}

pub async fn serve(mut own: Outbound, proxy: Target) {
    let judged = async {
        match need(&mut own.client, 1).await?[0] {
            SOCKS => socks(&mut own, &proxy).await,
            _ => http(&mut own, &proxy).await,
        }
    };
    match judged.await {
        Ok(Next::Join(server)) => own.join(server).await,
        Ok(Next::Exchange(server, body)) => exchange(own.client, server, body).await,
        Ok(Next::Close(last_words)) => own.client.close_with(&last_words).await,
        Err(failure) => own.fail(failure).await,
    }
}

/// The first `count` bytes that have not been passed on.
async fn need(client: &mut Client, count: usize) -> io::Result<&[u8]> {
    while client.early.len() < count {
        if count > LONGEST_HEAD || !client.read_more().await? {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(&client.early[..count])
}

async fn dial(own: &Outbound, proxy: &Target) -> Result<TcpStream, Failure> {
    own.dial(&proxy.destination, own.resolve(proxy).await?).await
}

/// The inner None means that more must be read, and the outer one that it is no request for a proxy.
fn parse(bytes: &[u8]) -> Option<Option<Request>> {
    let mut headers = [httparse::EMPTY_HEADER; HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = request.parse(bytes).ok()? else { return Some(None) };
    let (method, target) = request.method.zip(request.path)?;
    // Parsers of addresses disagree about these, and the proxy's must see the host that was judged.
    let (scheme, rest) = target.split_once("://").unwrap_or(("", target));
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    if authority.contains(['\\', '@', '#', '%']) || !authority.is_ascii() {
        return None;
    }
    if method == "CONNECT" {
        let (host, port) = target.rsplit_once(':')?;
        return Some(Some(Request {
            destination: Destination::new(host, port.parse().ok()?)?,
            length,
            plain: None,
        }));
    }
    let named =
        |name: &'static str| request.headers.iter().filter(move |one| one.name.eq_ignore_ascii_case(name));
    let framing = Vec::from_iter(named("content-length").chain(named("transfer-encoding")));
    let body = match framing[..] {
        [] => Body::Bytes(0),
        [one] if one.name.eq_ignore_ascii_case("content-length") => {
            Body::Bytes(str::from_utf8(one.value).ok()?.parse().ok()?)
        }
        [one] if one.value.eq_ignore_ascii_case(b"chunked") => Body::Chunked,
        _ => return None,
    };
    let head = |target: &str, left_out: &[&str]| {
        let version = request.version.unwrap_or(1);
        let mut head =
            format!("{method} {target} HTTP/1.{version}\r\nHost: {authority}\r\nConnection: close\r\n")
                .into_bytes();
        let replaced = ["host", "connection", "proxy-connection", "keep-alive"].iter().chain(left_out);
        for one in request
            .headers
            .iter()
            .filter(|one| !replaced.clone().any(|name| one.name.eq_ignore_ascii_case(name)))
        {
            head.extend([one.name.as_bytes(), b": ", one.value, b"\r\n"].concat());
        }
        [&head[..], b"\r\n"].concat()
    };
    let for_server = head(&format!("/{}", path.strip_prefix('/').unwrap_or(path)), &["proxy-authorization"]);
    let destination = Destination::of_url(&format!("{scheme}://{authority}"))?;
    Some(Some(Request {
        destination,
        length,
        plain: Some(Plain { for_proxy: head(target, &[]), for_server, body }),
    }))
}

async fn http(own: &mut Outbound, proxy: &Target) -> Result<Next, Failure> {
    let unreadable = || {
        Failure::Refused(
            proxy.destination.clone(),
            "it is your proxy, and the request names no host in plain HTTP or SOCKS5".to_owned(),
        )
    };
    let Request { destination, length, plain } = loop {
        if let Some(request) = parse(&own.client.early).ok_or_else(unreadable)? {
            break request;
        }
        let more = own.client.early.len() + 1;
        need(&mut own.client, more).await?;
    };
    let own_server = own.own_server(&destination).await;
    if own_server.is_none() {
        own.judge(&destination, None).await?;
    }
    let is_inside = own_server.is_some();
    let mut server = match own_server {
        Some(server) => server,
        None => dial(own, proxy).await?,
    };
    let head = Vec::from_iter(own.client.early.drain(..length));
    match plain {
        Some(Plain { for_proxy, for_server, body }) => {
            server.write_all(if is_inside { &for_server } else { &for_proxy }).await?;
            Ok(Next::Exchange(server, body))
        }
        None if is_inside => {
            Ok(own.client.stream.write_all(ESTABLISHED).await.map(|()| Next::Join(server))?)
        }
        None => {
            server.write_all(&head).await?;
            let mut reply = Vec::new();
            while reply.len() < "HTTP/1.1 200".len() && server.read_buf(&mut reply).await? > 0 {}
            // After any other reply, the proxy would take what follows for a new request.
            if reply.get(8..10) != Some(b" 2") {
                return Ok(Next::Close(reply));
            }
            own.client.stream.write_all(&reply).await?;
            Ok(Next::Join(server))
        }
    }
}

async fn exchange(client: Client, mut server: TcpStream, body: Body) {
    let Client { mut stream, early, .. } = client;
    let (from_client, to_client) = stream.split();
    let (from_server, mut to_server) = server.split();
    let send_body = async {
        let mut from_client = BufReader::new(early.as_slice().chain(from_client));
        copy_body(&mut from_client, &mut to_server, body).await.ok();
        // A further request is dropped, and its program sends it again once this connection has closed.
        if tokio::io::copy(&mut from_client, &mut tokio::io::sink()).await.is_ok() {
            to_server.shutdown().await.ok();
            std::future::pending().await
        }
    };
    tokio::select! {
        () = send_body => {}
        _ = carry(from_server, to_client) => {}
    }
}

/// Chunks are framed anew, so the proxy finds the body's end where this does.
async fn copy_body(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    body: Body,
) -> io::Result<()> {
    if let Body::Bytes(count) = body {
        return tokio::io::copy_buf(&mut from.take(count), to).await.map(drop);
    }
    loop {
        let mut line = Vec::new();
        from.take(LONGEST_HEAD as u64).read_until(b'\n', &mut line).await?;
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
            return Ok(());
        };
        to.write_all(format!("{size:x}\r\n").as_bytes()).await?;
        tokio::io::copy_buf(&mut from.take(size), to).await?;
        to.write_all(b"\r\n").await?;
        if size == 0 {
            return Ok(());
        }
        from.read_exact(&mut [0; 2]).await?;
    }
}

/// Passes the client's first `count` bytes on, and the proxy's reply of two bytes back. Gives the second of those.
async fn pass(client: &mut Client, proxy: &mut TcpStream, count: usize) -> io::Result<u8> {
    proxy.write_all(need(client, count).await?).await?;
    client.early.drain(..count);
    let reply = proxy.read_u16().await?.to_be_bytes();
    client.stream.write_all(&reply).await.map(|()| reply[1])
}

async fn socks(own: &mut Outbound, proxy: &Target) -> Result<Next, Failure> {
    let mut server = dial(own, proxy).await?;
    let client = &mut own.client;
    let greeting = 2 + usize::from(need(client, 2).await?[1]);
    match pass(client, &mut server, greeting).await? {
        0 => {}
        // A name and a password.
        2 => {
            let name_end = 2 + usize::from(need(client, 2).await?[1]);
            let end = name_end + 1 + usize::from(need(client, name_end + 1).await?[name_end]);
            pass(client, &mut server, end).await?;
        }
        _ => return Err(Failure::Abandoned),
    }
    let (start, end) = match *need(client, 5).await? {
        [SOCKS, 1, 0, 1, _] => (4, 8),
        [SOCKS, 1, 0, 4, _] => (4, 20),
        [SOCKS, 1, 0, 3, length] => (5, 5 + usize::from(length)),
        _ => return Ok(Next::Close(SOCKS_REFUSAL.to_vec())),
    };
    let request = need(client, end + 2).await?.to_vec();
    let (written, port) = (&request[start..end], [request[end], request[end + 1]]);
    let host = match (request[3], <[u8; 4]>::try_from(written), <[u8; 16]>::try_from(written)) {
        (1, Ok(address), _) => own.host_at(address.into()),
        (4, _, Ok(address)) => std::net::Ipv6Addr::from(address).to_string(),
        _ => String::from_utf8_lossy(written).into_owned(),
    };
    let Some(destination) = Destination::new(&host, u16::from_be_bytes(port)) else {
        return Ok(Next::Close(SOCKS_REFUSAL.to_vec()));
    };
    own.client.early.drain(..request.len());
    if let Some(inside) = own.own_server(&destination).await {
        return Ok(own.client.stream.write_all(&SOCKS_SUCCESS).await.map(|()| Next::Join(inside))?);
    }
    if let Err(failure) = own.judge(&destination, None).await {
        own.explain(failure);
        return Ok(Next::Close(SOCKS_REFUSAL.to_vec()));
    }
    // By name, since an address that the program has looked up only stands for one.
    let name = destination.host.as_bytes();
    let request = match destination.scope() {
        Some(_) if request[3] != 3 => request,
        _ => [&[SOCKS, 1, 0, 3, name.len() as u8], name, &port].concat(),
    };
    server.write_all(&request).await?;
    Ok(Next::Join(server))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_whose_host_or_end_is_in_doubt_is_refused() {
        for doubtful in [
            "GET http://good.example\\@bad.example/ HTTP/1.1",
            "GET http://good.example#@bad.example/ HTTP/1.1",
            "CONNECT good.example:443@bad.example:443 HTTP/1.1",
            "CONNECT good.example HTTP/1.1",
            "GET /status HTTP/1.1\r\nHost: bad.example",
            "POST http://good.example/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
            "POST http://good.example/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2",
        ] {
            assert_eq!(parse(format!("{doubtful}\r\n\r\n").as_bytes()), None, "{doubtful}");
        }
        assert_eq!(parse(b"CONNECT good.exa"), Some(None));
    }

    #[test]
    fn a_plain_request_names_one_host_and_is_the_last() {
        let sent = "POST http://good.example:81?a HTTP/1.1\r\nHost: bad.example\r\nProxy-Authorization: x\r\nContent-Length: 2\r\n\r\nhi";
        let Request { destination, length, plain } = parse(sent.as_bytes()).unwrap().unwrap();
        let Plain { for_proxy, for_server, body } = plain.unwrap();
        assert_eq!(
            (destination.to_string().as_str(), &sent[length..], body),
            ("good.example:81", "hi", Body::Bytes(2))
        );
        let common = "HTTP/1.1\r\nHost: good.example:81\r\nConnection: close\r\n";
        assert_eq!(
            String::from_utf8(for_proxy).unwrap(),
            format!(
                "POST http://good.example:81?a {common}Proxy-Authorization: x\r\nContent-Length: 2\r\n\r\n"
            )
        );
        assert_eq!(
            String::from_utf8(for_server).unwrap(),
            format!("POST /?a {common}Content-Length: 2\r\n\r\n")
        );
    }

    #[tokio::test]
    async fn nothing_after_a_body_is_passed_on() {
        let next = "GET http://bad.example/ HTTP/1.1\r\n\r\n";
        for (body, sent, passed) in
            [(Body::Bytes(2), "hi", "hi"), (Body::Chunked, "02;x\r\nhi\r\n0\r\n\r\n", "2\r\nhi\r\n0\r\n\r\n")]
        {
            let mut arrived = Vec::new();
            copy_body(&mut format!("{sent}{next}").as_bytes(), &mut arrived, body).await.unwrap();
            assert_eq!(String::from_utf8(arrived).unwrap(), passed);
        }
    }
}
