//! Reads the address of a project's repository.

use url::Url;

use crate::workspace::git::Git;

#[derive(Debug, PartialEq)]
pub struct Origin {
    /// As git would dial it, perhaps with a login.
    pub url: Url,
    /// `OWNER/NAME`.
    pub repository: String,
    /// Where the forge's pages are, unless the settings say otherwise.
    pub site: Url,
}

impl Origin {
    /// None unless the remote `origin` is on another machine. It blocks.
    pub fn of(git: &Git) -> Option<Self> {
        Self::parse(&git.text(&["remote", "get-url", "origin"]).ok()?)
    }

    fn parse(address: &str) -> Option<Self> {
        let url = match address.split_once(':') {
            Some((host, path)) if !path.starts_with("//") && !host.contains('/') => {
                Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/')))
            }
            _ => Url::parse(address),
        };
        let url = url.ok().filter(|url| url.host_str().is_some())?;
        let path = url.path().trim_end_matches('/');
        let mut parts = path.strip_suffix(".git").unwrap_or(path).rsplitn(3, '/');
        let (name, owner, above) =
            (parts.next()?, parts.next().filter(|owner| !owner.is_empty())?, parts.next()?);
        let site = match url.scheme() {
            "http" | "https" => format!("{}{above}", url.origin().ascii_serialization()),
            _ => format!("https://{}", url.host_str()?),
        };
        Some(Self { repository: format!("{owner}/{name}"), site: site.parse().ok()?, url })
    }

    pub fn is_on_the_web(&self) -> bool {
        matches!(self.url.scheme(), "http" | "https")
    }

    /// Whether a table of `[forges]` with this name is about it.
    pub fn is_at(&self, name: &str) -> bool {
        let host = self.url.host_str().unwrap_or_default();
        let with_port = self.url.port().map(|port| format!("{host}:{port}"));
        [Some(host), with_port.as_deref()].into_iter().flatten().any(|own| own.eq_ignore_ascii_case(name))
    }
}

/// The remote whose repository has the pull request at `url`. For a fork, that is not `origin`. It blocks.
pub fn remote_for(git: &Git, url: &str) -> String {
    let has_it = |remote: &&str| {
        let origin =
            git.text(&["remote", "get-url", remote]).ok().and_then(|address| Origin::parse(&address));
        origin.is_some_and(|one| {
            url.to_lowercase().contains(&format!("/{}/pull", one.repository.to_lowercase()))
        })
    };
    let remotes = git.text(&["remote"]).unwrap_or_default();
    ["origin"].into_iter().chain(remotes.lines()).find(has_it).unwrap_or("origin").to_owned()
}

#[test]
fn each_form_of_an_address_gives_the_site_and_the_repository() {
    let read = |address| Origin::parse(address).map(|one| format!("{} {}", one.site, one.repository));
    for (address, expected) in [
        (
            "https://me:pw@git.example:3000/code/acme/shop.git/",
            Some("https://git.example:3000/code acme/shop"),
        ),
        ("git@git.example:acme/shop.git", Some("https://git.example/ acme/shop")),
        ("ssh://git@git.example:2222/acme/shop", Some("https://git.example/ acme/shop")),
        ("http://git.example/shop.git", None),
        ("file:///srv/acme/shop.git", None),
        ("../acme/shop", None),
    ] {
        assert_eq!(read(address).as_deref(), expected, "{address}");
    }
}
