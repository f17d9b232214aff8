//! Tells which calls of `gh` only read, so that the broker may run them outside a sandbox with the user's login.
//!
//! This is a boundary, so it knows its options by name and refuses all others. No word is passed over as the value of
//! an option, since one letter takes a value in one subcommand and none in another.

use anyhow::{Result, bail, ensure};

const READS: [(&str, &str); 8] = [
    ("pr", "list ls view status diff checks"),
    ("issue", "list ls view status"),
    ("run", "list ls view watch"),
    ("workflow", "list ls view"),
    ("release", "list ls view"),
    ("label", "list ls"),
    ("repo", "view"),
    ("auth", "status"),
];
const OPTIONS: &str = "--json -q --jq -t --template -R --repo -L --limit -s --state -l --label -a --assignee --all -A --author \
    -B --base -H --head -S --search -d --draft -m --milestone --mention --app -c --comments --commit --patch --name-only \
    --color --required --watch --fail-fast -i --interval -b --branch --workflow --status -e --event -u --user --created \
    -j --job --log --log-failed --attempt --exit-status -v --verbose --compact -y --yaml -r --ref --exclude-drafts \
    --exclude-pre-releases --order --sort --help";
const API_FLAGS: &str = "--paginate --slurp -i --include --silent";
const API_OPTIONS: &str = "-q --jq -t --template -H --header -X --method -f --raw-field";
pub const DEFAULT_HOST: &str = "github.com";

/// A repository that a call names. Without one, gh takes the project's.
#[derive(Debug, PartialEq)]
pub struct Repo {
    pub host: Option<String>,
    /// In the form `OWNER/NAME`.
    pub name: String,
}

fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|one| one == word)
}

fn repo(written: &str) -> Result<Repo> {
    let is_plain = |part: &&str| {
        !part.trim_matches('.').is_empty()
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let address = written.strip_prefix("https://");
    let parts =
        Vec::from_iter(address.unwrap_or(written).split('/').take(if address.is_some() { 3 } else { 4 }));
    match parts[..] {
        _ if !parts.iter().all(is_plain) => bail!("{written} is no plain name of a repository"),
        [owner, name] if address.is_none() => Ok(Repo { host: None, name: format!("{owner}/{name}") }),
        [host, owner, name] => Ok(Repo { host: Some(host.to_lowercase()), name: format!("{owner}/{name}") }),
        _ => bail!("{written} is no plain name of a repository"),
    }
}

/// The repositories that a read names. An error says why these arguments are no read.
pub fn read(args: &[String]) -> Result<Vec<Repo>> {
    let mut words = Vec::new();
    for arg in args {
        match arg.split_once('=').filter(|_| arg.starts_with("--")) {
            Some((option, value)) => words.extend([option, value]),
            None => words.push(arg),
        }
    }
    // gh's jq can print the variables of the process, and its token may be among them.
    let names_variables = |word: &&str| {
        word.split(|c: char| !c.is_ascii_alphabetic()).any(|name| name.eq_ignore_ascii_case("env"))
    };
    let mut filters = words.windows(2).filter(|pair| matches!(pair[0], "-q" | "--jq")).map(|pair| pair[1]);
    ensure!(!filters.any(|filter| names_variables(&filter)), "its filter can print variables");
    match words[..] {
        [] | ["--version" | "version" | "--help"] => Ok(Vec::new()),
        ["api", ref rest @ ..] => api(rest),
        [topic, verb, ref rest @ ..]
            if READS.iter().any(|(known, verbs)| *known == topic && lists(verbs, verb)) =>
        {
            let mut repos = Vec::new();
            for (before, word) in words[1..].iter().zip(rest) {
                let is_plain = |rest: &str| rest.chars().all(|c| c.is_ascii_lowercase() || ": -".contains(c));
                let is_option = lists(OPTIONS, word)
                    || *word == "-w" && (topic, verb) == ("run", "list")
                    || word.strip_prefix("-L").is_some_and(|limit| limit.parse::<u32>().is_ok())
                    // A search leaves out by `-label:bug`.
                    || matches!(*before, "-S" | "--search") && word.contains(':') && is_plain(word);
                ensure!(!word.starts_with('-') || is_option && topic != "auth", "it has the option {word}");
                let lower = word.to_lowercase();
                let widens = ["repo:", "org:", "user:", "owner:"].iter().any(|scope| lower.contains(scope));
                ensure!(!widens, "it searches other repositories");
                let is_repo = topic == "repo"
                    && !word.starts_with('-')
                    && !["--json", "-q", "--jq", "-t", "--template", "-b", "--branch"].contains(before);
                if is_repo || matches!(*before, "-R" | "--repo") || word.contains("://") {
                    repos.push(repo(word)?);
                } else {
                    // Such as `OWNER/NAME#1`.
                    ensure!(!word.contains('#') || !word.contains('/'), "{word} may name another repository");
                }
            }
            Ok(repos)
        }
        _ => bail!("it is not known to only read from this repository"),
    }
}

fn api(words: &[&str]) -> Result<Vec<Repo>> {
    let (mut words, mut paths) = (words.iter().copied(), Vec::new());
    let (mut has_fields, mut is_get) = (false, false);
    while let Some(word) = words.next() {
        if lists(API_OPTIONS, word) {
            let value = words.next().unwrap_or_default().to_lowercase();
            match word {
                "-X" | "--method" => {
                    is_get = value == "get";
                    ensure!(is_get, "its method is not GET");
                }
                "-H" | "--header" => ensure!(
                    value.starts_with("accept:") || value.starts_with("x-github-api-version:"),
                    "it has a header that is not known"
                ),
                "-f" | "--raw-field" => has_fields = true,
                _ => {}
            }
        } else if !lists(API_FLAGS, word) {
            ensure!(!word.starts_with('-'), "it has the option {word}");
            paths.push(word.split('?').next().unwrap_or_default().trim_start_matches('/'));
        }
    }
    ensure!(is_get || !has_fields, "its fields make it a POST");
    let [path] = paths[..] else { bail!("it names no one path") };
    let parts = Vec::from_iter(path.split('/'));
    // gh fills in `{branch}`, and the server decodes the path. Only the names of files and refs further down need escapes.
    let is_odd = |(index, part): (usize, &&str)| {
        matches!(*part, "." | ".." | "") && index + 1 < parts.len()
            || part.contains('\\')
            || part.to_lowercase().contains("%2e")
            || index > 2 && (part.contains('{') || part.contains(":branch") || *part == "..")
            || part.contains('%') && (index < 4 || parts[3] == "actions")
    };
    match parts[..] {
        _ if parts.iter().enumerate().any(is_odd) || path.contains("://") => bail!("{path} is no plain path"),
        // These have the addresses of webhooks, and the values of variables.
        ["repos", _, _, "hooks", ..] | ["repos", _, _, "actions", "variables", ..] => {
            bail!("{path} may hold secrets")
        }
        ["user" | "rate_limit"] | ["repos", "{owner}" | ":owner", "{repo}" | ":repo", ..] => Ok(Vec::new()),
        ["repos", owner, name, ..] => Ok(vec![repo(&format!("{owner}/{name}"))?]),
        _ => bail!("{path} is not part of a repository"),
    }
}

#[test]
fn only_reads_of_a_repository_pass() {
    let named = |line: &str| {
        let spell = |repo: Repo| format!("{}:{}", repo.host.unwrap_or_default(), repo.name);
        read(&shlex::split(line).unwrap()).map(|repos| Vec::from_iter(repos.into_iter().map(spell)).join(" "))
    };
    for (line, expected) in [
        ("pr view 12 --json title,body --jq '.title | ascii_downcase'", ""),
        ("pr checks fix/login --watch", ""),
        ("run list -w ci.yml -L 5 --repo=acme/shop", ":acme/shop"),
        ("issue view https://Forge.example/acme/shop/issues/3 -c", "forge.example:acme/shop"),
        ("pr list -a -R forge.example/acme/shop", "forge.example:acme/shop"),
        ("repo view acme/shop --json name", ":acme/shop"),
        ("api 'repos/{owner}/{repo}/pulls?state=all' --paginate", ""),
        ("api -X GET /repos/acme/shop/issues -f state=open -H 'Accept: a/b'", ":acme/shop"),
        ("pr list -L5 --search -label:bug --json title -t '{{len .}}'", ""),
        ("api repos/acme/shop/branches/fix%2Flogin", ":acme/shop"),
        ("auth status", ""),
    ] {
        assert_eq!(named(line).unwrap(), expected, "{line}");
    }
    for line in [
        "auth token",
        "auth status -t",
        "auth status --show-token",
        "pr merge 1",
        "pr view 1 --web",
        "pr view -w",
        "pr view 1 -Racme/other",
        "pr view 1 --json title --jq env.GH_TOKEN",
        "pr view 1 --json title --jq='$ENV | @base64'",
        "pr list --search 'repo:acme/other'",
        "pr view http://forge.example/acme/shop/pull/1",
        "issue view acme/other#1",
        "repo view other",
        "search code password",
        "myalias",
        "api graphql -f query=x",
        "api repos/acme/shop/issues -f title=x",
        "api repos/acme/shop -XDELETE",
        "api repos/acme/shop --method=DELETE",
        "api repos/acme/shop -X GET -F a=@/etc/passwd",
        "api repos/acme/shop -H 'X-HTTP-Method-Override: DELETE'",
        "api repos/acme/shop --hostname other.example",
        "api repos/acme/shop/../../../user/keys",
        "api repos/acme/shop/hooks",
        "api repos/acme/shop/%68ooks",
        "api repos/acme/shop//hooks",
        "api repos/acme/shop/{branch}",
        "api https://other.example/repos/acme/shop",
    ] {
        assert!(named(line).is_err(), "{line}");
    }
}
