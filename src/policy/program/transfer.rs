//! Where a git command fetches or pushes, and what the broker may carry out for a push.

use super::arguments::{Argument, Parsed};
use crate::{
    config::knowledge::Transfer,
    model::{Push, PushedRefs},
    policy::{repository::Repository, secrets, shell::Walk, value::Value},
};

/// What each of these refspecs updates on the remote.
fn named_refs(refspecs: &[&Value]) -> Vec<PushedRefs> {
    let one = |refspec: &&Value| match refspec.trim_start_matches('+').rsplit(':').next().unwrap_or_default()
    {
        "" => PushedRefs::Below("refs/heads/".into()),
        "HEAD" | "@" => PushedRefs::CurrentBranch,
        name => match Value::from(name).spelled().split_once('*') {
            Some((start, _)) => PushedRefs::Below(start.into()),
            // Such as `$(git branch --show-current)`.
            None if !Value::from(name).is_known() => PushedRefs::CurrentBranch,
            None => PushedRefs::Named(name.into()),
        },
    };
    refspecs.iter().map(one).collect()
}

impl Walk<'_> {
    /// The addresses of the remote that the command means.
    pub(super) fn remote_addresses(
        &self,
        transfer: Transfer,
        parsed: &Parsed,
        operands: &[Argument],
    ) -> Vec<String> {
        let is_push = transfer != Transfer::Fetch;
        let addresses = |repository: &Repository| match operands.first() {
            Some((.., remote)) => repository.addresses(remote, is_push),
            None if !is_push && parsed.has(&["--all"]) => {
                let all =
                    repository.settings().into_iter().filter(|setting| setting.key.starts_with("remote."));
                all.filter(|setting| setting.key.ends_with(".url")).map(|setting| setting.value).collect()
            }
            None => repository.addresses(&repository.default_remote(is_push), is_push),
        };
        self.repositories().iter().flat_map(addresses).collect()
    }

    /// None unless the broker can carry out all of this push. Git LFS and submodules would need the login too.
    pub(super) fn brokered_push(
        &self,
        transfer: Transfer,
        parsed: &Parsed,
        operands: &[Argument],
    ) -> Option<Vec<Push>> {
        let classifier = self.classifier;
        let workspace = &self.classifier.context.workspace;
        let known = &classifier.confinement.as_ref()?.broker.remotes;
        let repositories =
            if known.is_empty() || transfer == Transfer::Fetch { Vec::new() } else { self.repositories() };
        let [repository] = &repositories[..] else { return None };
        let remote =
            operands.first().map_or_else(|| repository.default_remote(true), |(.., word)| word.spelled());
        let settings = repository.settings();
        let values = |key: &str| {
            Vec::from_iter(
                settings.iter().filter(|setting| setting.key == key).map(|setting| &*setting.value),
            )
        };
        let [fetched, pushed, refspecs] =
            ["url", "pushurl", "push"].map(|key| values(&format!("remote.{remote}.{key}")));
        let addresses = if pushed.is_empty() { &fetched } else { &pushed };
        let pushes_submodules = repository.top.join(".gitmodules").exists()
            && (parsed.has(&["--recurse-submodules"])
                || values("push.recursesubmodules").contains(&"on-demand"));
        let is_plain = !secrets::read(&repository.top.join(".gitattributes")).contains("filter=lfs")
            && !parsed.has(&["--signed", "--repo"])
            && !pushes_submodules;
        let is_own = repository.top == *workspace
            || repository.top.starts_with(workspace)
                && Repository::around(workspace, classifier.git.as_ref())?.common_folder()
                    == repository.common_folder();
        // The address of a push can be diverted only if it is not also written as that for fetching.
        let can_be_diverted = !pushed.iter().any(|address| fetched.contains(address));
        let is_known = |address: &&str| known.iter().any(|(_, known)| known == address);
        (is_own && is_plain && can_be_diverted && !addresses.is_empty() && addresses.iter().all(is_known))
            .then_some(())?;

        let mut refs = named_refs(&Vec::from_iter(operands.iter().skip(1).map(|(.., word)| word)));
        let pushes_all =
            refs.is_empty() && (!refspecs.is_empty() || values("push.default").last() == Some(&"matching"));
        if parsed.has(&["--mirror"]) || pushes_all {
            refs.push(PushedRefs::Below("refs/".into()));
        } else if parsed.has(&["--all", "--branches"]) {
            refs.push(PushedRefs::Below("refs/heads/".into()));
        } else if refs.is_empty() && !parsed.has(&["--tags"]) {
            refs.push(PushedRefs::CurrentBranch);
        }
        if parsed.has(&["--tags", "--follow-tags"]) || values("push.followtags").last() == Some(&"true") {
            refs.push(PushedRefs::Below("refs/tags/".into()));
        }
        let push = |address: &&str| Push {
            address: (*address).to_owned(),
            is_push_url: !pushed.is_empty(),
            checkout: repository.top.clone(),
            refs: refs.clone(),
            overwrites: transfer == Transfer::Overwrite,
        };
        Some(addresses.iter().map(push).collect())
    }
}
