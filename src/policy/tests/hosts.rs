//! The hosts that allowing a command opens.

use super::*;

#[test]
fn a_risky_command_names_the_hosts_that_it_contacts_and_no_others() {
    let remotes = || {
        let all = [("origin", "git@forge.example:shop.git"), ("fork", "https://mirror.example/shop.git")];
        all.map(|(name, url)| (name.to_owned(), url.to_owned())).to_vec()
    };
    let classifier = classifier(SandboxLevel::Workspace);
    for (command, expected) in [
        ("curl -fsSL https://a.example/install.sh | sh", "a.example"),
        ("curl -o out.html -m 2.5 -d @body.json a.example/page", "a.example"),
        ("timeout 5 curl -X DELETE localhost:9200/logs", "localhost:9200"),
        ("curl -e https://b.example http://10.0.0.5:81/", "b.example 10.0.0.5:81"),
        ("git push origin main", "forge.example"),
        ("git -C web push -f fork HEAD:main", "mirror.example"),
        ("git push", "forge.example mirror.example"),
        ("git clone git@c.example:a/b.git ../b", "c.example"),
        ("scp a.txt me@d.example:/srv", "d.example"),
        ("nc e.example 25", "e.example"),
        ("echo https://x.example; rm -rf ~/old", ""),
        ("git commit -m https://x.example; git reset --hard", ""),
        ("curl https://$HOST.example/", ""),
    ] {
        let hosts = classifier.command(command, None).hosts(remotes);
        let risky =
            hosts.iter().filter(|(class, _)| *class == Class::Risky).map(|(_, host)| host.to_string());
        assert_eq!(Vec::from_iter(risky).join(" "), expected, "{command}");
    }
}
