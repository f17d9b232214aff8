//! Plans a sandbox's network from the places that the user's settings name: the agent's provider, its servers,
//! package sources and proxies.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::{
    Planner, SandboxRequest,
    resolver::{self, Resolver},
};
use crate::{
    config::agent_home::AgentHome,
    model::{Destination, Environment, Expected, NetworkMode},
    profile::{environment::is_on, parse_settings, resources::template},
    sandbox::network::{NetworkSpec, router_address},
};

const HTTPS: u16 = 443;
/// How the name of a setting or a variable ends, without its case and underscores, if it gives a provider's address.
const PROVIDER_KEYS: [&str; 2] = ["baseurl", "apibase"];
/// The same for another server of the agent's, such as that for its telemetry.
const SERVER_KEY: &str = "endpoint";
/// A key of a package manager's that has one of these in its letters names a source.
const SOURCE_KEYS: [&str; 7] =
    ["registry", "index", "mirror", "channel", "repositor", "goproxy", "findlinks"];
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// What the files that a plan reads have named so far.
#[derive(Default)]
pub struct Named {
    provider: BTreeSet<Destination>,
    expected: HashMap<Destination, Expected>,
    proxies: BTreeSet<Destination>,
    /// Those of the registry's conditions that stand in the agent's settings.
    met: BTreeSet<String>,
}

impl SandboxRequest<'_> {
    /// A launch has no cards, so nothing can be asked there.
    fn network(&self) -> NetworkMode {
        let of_launch = || match self.entry.settings.network.unwrap_or(self.config.network) {
            NetworkMode::None => NetworkMode::None,
            NetworkMode::Ask | NetworkMode::Open => NetworkMode::Open,
        };
        self.session.map_or_else(of_launch, |session| session.network)
    }
}

/// Parses the address of a proxy, which may lack a scheme.
fn proxy(written: &str) -> Option<Destination> {
    let url = if written.contains("://") { written.to_owned() } else { format!("http://{written}") };
    // The router cannot read requests to a proxy over TLS, so that is a host like any other.
    Destination::of_url(&url).filter(|_| !url.starts_with("https:"))
}

/// Fills in `${NAME}`, `${NAME:-default}` and `{env:NAME}`, as agents do.
fn filled(text: &str, variables: &Environment) -> String {
    let marked = text.replace("${", "{").replace("{env:", "{").replace(":-", "|");
    let look_up = |name: &str| variables.get(name).map(str::to_owned);
    template::text(&marked, &look_up).unwrap_or_else(|| text.to_owned())
}

/// Calls `visit` with each key and its value, at any depth. The items of a list have its key.
fn walk<'a>(key: &'a str, value: &'a Value, visit: &mut impl FnMut(&'a str, &'a Value)) {
    visit(key, value);
    match value {
        Value::Object(fields) if fields.get("enabled") == Some(&Value::Bool(false)) => {}
        Value::Object(fields) => fields.iter().for_each(|(key, inner)| walk(key, inner, visit)),
        Value::Array(items) => items.iter().for_each(|inner| walk(key, inner, visit)),
        _ => {}
    }
}

/// Notes the address or the condition in one setting or variable of the agent.
fn note(planner: &mut Planner, key: &str, value: &Value) {
    let (profile, named) = (planner.request.profile, &mut planner.named);
    let text = value.as_str();
    // A model is written as `provider/model`.
    let words = [Some(key).filter(|_| text.is_none_or(is_on)), text.and_then(|text| text.split('/').next())];
    let conditions = profile.spec.network.providers.iter().flat_map(|provider| &provider.when);
    named.met.extend(conditions.filter(|word| words.contains(&Some(word))).cloned());
    let Some(text) = text else { return };
    // Any other variable is the project's business, such as the address of its own API.
    let is_agents = key.contains(char::is_lowercase) || profile.spec.passes(key);
    let plain = key.to_lowercase().replace('_', "");
    if PROXY_VARIABLES.iter().any(|name| name.eq_ignore_ascii_case(key)) {
        named.proxies.extend(proxy(text));
    } else if is_agents && PROVIDER_KEYS.iter().any(|ending| plain.ends_with(ending)) {
        named.provider.extend(Destination::of_url(&filled(text, &profile.given())));
    } else if is_agents && plain.ends_with(SERVER_KEY) {
        named.expected.extend(Destination::of_url(text).map(|server| (server, Expected::Server)));
    }
}

/// Notes the addresses in a settings file that the agent loads.
pub fn note_settings(planner: &mut Planner, settings: &Value, layout: &AgentHome) {
    let SandboxRequest { profile, place, .. } = planner.request;
    let project = &settings["projects"][&*place.workspace.to_string_lossy()];
    for (key, value) in [settings, project].into_iter().filter_map(Value::as_object).flatten() {
        if layout.command_keys.contains(key) && key.contains("mcp") {
            walk(key, value, &mut |_, value| {
                let text = value.as_str().filter(|text| text.contains("://") || text.contains('{'));
                let text = text.map(|text| filled(text, &profile.given())).unwrap_or_default();
                planner
                    .named
                    .expected
                    .extend(Destination::all_in(&text).map(|server| (server, Expected::Server)));
            });
        } else if key != "projects" && !layout.command_keys.contains(key) {
            walk(key, value, &mut |key, value| note(planner, key, value));
        }
    }
}

/// Notes the proxies in a tool's settings, and with `has_sources` its package sources too.
pub fn note_tool_settings(planner: &mut Planner, text: &str, has_sources: bool) {
    let (proxies, sources) = tool_addresses(text);
    planner.named.proxies.extend(proxies);
    planner
        .named
        .expected
        .extend(sources.into_iter().filter(|_| has_sources).map(|one| (one, Expected::Source)));
}

/// The proxies and the package sources in a file of any format. What stands before an address says which it is, if either.
fn tool_addresses(text: &str) -> (Vec<Destination>, Vec<Destination>) {
    let (mut proxies, mut sources, mut above) = (Vec::new(), Vec::new(), String::new());
    let mut parts = text.trim_start_matches('\u{feff}').split("<!--");
    let uncommented =
        parts.next().into_iter().chain(parts.filter_map(|part| Some(part.split_once("-->")?.1)));
    for line in
        uncommented.flat_map(str::lines).map(|line| line.split(" #").next().unwrap_or_default().trim())
    {
        if line.is_empty() || line.starts_with(['#', ';', '!']) {
            continue;
        }
        let before_address = line.split_once("://").map(|(before, _)| {
            before.trim_end_matches(|sign: char| sign.is_alphanumeric() || "+\\".contains(sign))
        });
        let written = before_address.or(line.split(['=', ':', ' ']).next()).unwrap_or_default();
        let own = written.to_lowercase().replace(|sign: char| !sign.is_alphabetic(), "");
        // An item of a list, and conda's proxy for one scheme, belong to the key above.
        if !["", "http", "https"].contains(&own.as_str()) {
            above = own;
        }
        if above.contains("proxy") && !["goproxy", "noproxy"].iter().any(|other| above.contains(other)) {
            let value = line[written.len()..].trim_matches(['=', ':', ' ', '\t', '"', '\'']);
            proxies.extend(proxy(value).filter(|_| before_address.is_some() || above.ends_with("proxy")));
        } else if above == "url" || SOURCE_KEYS.iter().any(|key| above.contains(key)) {
            sources.extend(Destination::all_in(line));
        }
    }
    (proxies, sources)
}

pub fn finish(planner: &mut Planner) {
    let SandboxRequest { config, paths, profile, session, trusted, .. } = planner.request;
    if planner.request.network() == NetworkMode::Open {
        return;
    }
    for (name, value) in profile.variables(&BTreeSet::new()).0 {
        if config.containment.scrubbed_variables.contains(&name) {
            planner
                .named
                .expected
                .extend(Destination::all_in(&value).map(|source| (source, Expected::Source)));
        }
        note(planner, &name, &value.into());
    }
    let Named { met, .. } = &mut planner.named;
    let logins = planner.found.spec.logins.iter().filter_map(|login| parse_settings(&login.real));
    logins.for_each(|login| walk("", &login, &mut |key, _| _ = met.insert(key.to_owned())));
    let Named { mut provider, expected, proxies, met } = std::mem::take(&mut planner.named);
    let variables = profile.effective(trusted);
    let look_up = |mark: &str| variables.get(mark.strip_prefix('$')?).map(str::to_owned);
    let chosen = profile.spec.network.providers.iter();
    let chosen = chosen.filter(|one| one.when.is_empty() || one.when.iter().any(|word| met.contains(word)));
    let hosts = chosen.flat_map(|one| &one.hosts).filter_map(|host| template::text(host, &look_up));
    provider.extend(hosts.filter_map(|host| Destination::new(&host, HTTPS)));

    let address = router_address();
    let Resolver { files: resolver_files, local_names } = resolver::install(planner, address);
    let folder =
        session.map_or_else(|| planner.found.spec.state.clone(), |session| paths.session_folder(session));
    planner.found.spec.network = Some(Box::new(NetworkSpec {
        folder: folder.join("network"),
        address,
        resolver_files,
        has_daemon: session.is_some(),
        provider: provider.into_iter().collect(),
        expected,
        optional: profile.spec.network.optional.clone(),
        proxies: proxies.into_iter().collect(),
        local_names,
        ruled: Vec::new(),
        has_private_listener: profile.spec.listener.is_some(),
        hides_ports: false,
    }));
}

#[test]
fn only_the_sources_and_proxies_of_a_tools_settings_count() {
    let files = [
        "\u{feff}@shop:registry=https://source.example/npm/ # see https://other.example\r\ninit-author-url=https://other.example/me\r\nnoproxy=other.example\r\nhttps-proxy = proxy.example:8080",
        "registry \"https://source.example\"\nhttps-proxy \"http://me:pw@proxy.example:8080\"",
        "proxy_servers:\n  https: http://proxy.example:8080\nchannels:\n  - https://source.example/conda",
        "[global]\nproxy = http://proxy.example:8080\nextra-index-url =\n    https://source.example/simple",
        "[[index]]\nname = \"own\"\nurl = \"https://source.example\"\n[http]\nproxy = \"proxy.example:8080\"",
        "<settings xmlns=\"http://other.example/\">\n<!--\n<url>https://other.example</url> -->\n<mirror><id>a</id><url>https://source.example</url>\nproxy=http://proxy.example:8080",
        "POM_SCM_URL=https\\://other.example\nGOPROXY=https://source.example,direct\nsystemProp.https.proxyPort=8080\n\tproxy = socks5://proxy.example:8080",
    ];
    let only = |host: &str, port| vec![Destination::new(host, port).unwrap()];
    for file in files {
        assert_eq!(
            tool_addresses(file),
            (only("proxy.example", 8080), only("source.example", 443)),
            "{file}"
        );
    }
}
