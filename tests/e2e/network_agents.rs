//! The real agents reach their providers and the user's servers with no card, and learn why a connection was refused.

use crate::{
    conformance,
    support::{
        network::{Service, StandIn},
        real::{Real, with_agents},
        text,
    },
};

with_agents!(claude codex opencode gemini hermes: the_whole_story_goes_through_my_proxy, a_refusal_reaches_the_model);

mod by_hand {
    use super::{a_launch_with_no_network_reaches_only_its_provider, with_agents};

    with_agents!(claude codex: a_launch_with_no_network_reaches_only_its_provider);
}

/// Only the proxy knows the provider's name.
fn the_whole_story_goes_through_my_proxy(mut real: Real) {
    let _proxy = Service::proxy(&mut real.home);
    real.home.set("NO_PROXY", "localhost,127.0.0.1");
    let (direct, named) = (format!("127.0.0.1:{}", real.port), format!("model.example:{}", real.port));
    real.home.env.values_mut().for_each(|value| *value = value.replace(&direct, &named));
    for file in
        [".codex/config.toml", ".config/opencode/opencode.json", ".gemini/.env", ".hermes/config.yaml"]
    {
        let file = format!("home/{file}");
        real.read(&file).iter().for_each(|settings| real.write(&file, settings.replace(&direct, &named)));
    }
    let real = conformance::story(real);
    assert!(real.read("proxy.log").unwrap().contains(&named));
}

fn a_refusal_reaches_the_model(mut real: Real) {
    // As people have it: with whatever the agent contacts by itself.
    real.home.env.retain(|name, _| !name.contains("DISABLE"));
    let is_on = |line: &&str| !line.ends_with("false") && !["security:", "model_catalog:"].contains(line);
    for file in ["home/.codex/config.toml", "home/.hermes/config.yaml"] {
        if let Some(settings) = real.read(file) {
            real.write(file, Vec::from_iter(settings.lines().filter(is_on)).join("\n"));
        }
    }
    let gemini = "home/.gemini/settings.json";
    real.read(gemini).iter().for_each(|settings| real.write(gemini, settings.replace("false", "true")));
    let real = real.sandboxed();
    real.add_clients();
    let server = StandIn::files(&real, &[]);
    let place = format!("service.test:{}", server.port);
    let task = real.begin(&format!("RUN: ./fetch https://{place}/page\nSAY: done"));
    let card = real.network_card(&place);
    assert!(text(&card["summary"]).contains("./fetch"), "{card}");
    real.answer_network(&place, &["deny", "--reason", "use the fixture"]);
    real.finish(&task);
    assert!(real.last_request().contains("use the fixture"));
    assert_eq!(real.ok(&["ports"]), "No session listens on a port.\n");
    assert_eq!(
        (real.events("work", "approval_requested").len(), server.connections()),
        (1, 0),
        "{}",
        real.ok(&["events"])
    );
}

fn a_launch_with_no_network_reaches_only_its_provider(real: Real) {
    let real = real.sandboxed();
    real.add_clients();
    let server = StandIn::files(&real, &[]);
    real.ok(&["profile", "edit", real.agent, "--set", "network=none"]);
    let script = format!("RUN: ./fetch localhost:{}/page\nSAY: done", server.port);
    let unasked: &[&str] = match real.agent {
        "claude" => &["--allowedTools=Bash", "-p"],
        _ => &["exec", "--dangerously-bypass-approvals-and-sandbox"],
    };
    assert!(real.ok(&[&["launch", real.agent, "--"], unasked, &[&script]].concat()).contains("done"));
    assert!(real.last_request().contains("reaches only the agent's provider"));
    assert_eq!(server.connections(), 0);
}
