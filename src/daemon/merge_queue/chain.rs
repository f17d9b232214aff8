//! The candidates for one branch. Each is built on those before it, as if they had landed, so all are checked at once.

use std::{collections::VecDeque, path::PathBuf};

use crate::model::SessionId;

/// `C` is a candidate, and `F` why one cannot land.
pub struct Chain<C, F> {
    links: VecDeque<Link<C, F>>,
}

pub struct Link<C, F> {
    pub session: SessionId,
    /// The checkout, and those on which it is stacked.
    pub stack: Vec<PathBuf>,
    pub state: State<C, F>,
}

pub enum State<C, F> {
    /// With the number of its check.
    Checking(u64, C),
    Passed(C),
    /// A failure counts only once all earlier candidates have landed, since one of them may be at fault.
    Failed(F),
}

impl<C, F> Default for Chain<C, F> {
    fn default() -> Self {
        Self { links: VecDeque::new() }
    }
}

impl<C, F> State<C, F> {
    fn candidate(&self) -> Option<&C> {
        match self {
            Self::Checking(_, candidate) | Self::Passed(candidate) => Some(candidate),
            Self::Failed(_) => None,
        }
    }
}

impl<C, F> Chain<C, F> {
    /// The candidate on which the next is built. Without one, that is the branch itself.
    pub fn last(&self) -> Option<&C> {
        self.links.iter().rev().find_map(|link| link.state.candidate())
    }

    pub fn has(&self, session: SessionId) -> bool {
        self.links.iter().any(|link| link.session == session)
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    pub fn checking(&self) -> usize {
        self.links.iter().filter(|link| matches!(link.state, State::Checking(..))).count()
    }

    /// Whether the chain has a checkout of `stack`. Stacked work must wait, since its changes depend on how the rest lands.
    pub fn has_any_of(&self, stack: &[PathBuf]) -> bool {
        self.links.iter().any(|link| link.stack.iter().any(|folder| stack.contains(folder)))
    }

    pub fn push(&mut self, link: Link<C, F>) {
        self.links.push_back(link);
    }

    /// Records a check's result. The candidates behind a failed one are dropped, to be built again without it.
    pub fn judge(&mut self, check: u64, verdict: impl FnOnce(&C) -> Result<(), F>) {
        let is_it = |link: &Link<C, F>| matches!(link.state, State::Checking(own, _) if own == check);
        let Some(place) = self.links.iter().position(is_it) else { return };
        let Some(Link { session, stack, state: State::Checking(_, candidate) }) = self.links.remove(place)
        else {
            return;
        };
        let state = match verdict(&candidate) {
            Ok(()) => State::Passed(candidate),
            Err(failure) => {
                self.links.truncate(place);
                State::Failed(failure)
            }
        };
        self.links.insert(place, Link { session, stack, state });
    }

    /// Drops the sessions that have left the queue, and all that is built on them.
    pub fn retain(&mut self, is_queued: impl Fn(SessionId) -> bool) {
        let is_lost_base = |link: &Link<C, F>| !is_queued(link.session) && link.state.candidate().is_some();
        self.links.truncate(self.links.iter().position(is_lost_base).unwrap_or(usize::MAX));
        self.links.retain(|link| is_queued(link.session));
    }

    /// The first candidate, if it is ready to land.
    pub fn passed(&self) -> Option<(SessionId, &C)> {
        match self.links.front()? {
            Link { session, state: State::Passed(candidate), .. } => Some((*session, candidate)),
            _ => None,
        }
    }

    /// Removes the first candidate, if it has failed.
    pub fn pop_failed(&mut self) -> Option<(SessionId, F)> {
        match self.links.pop_front_if(|link| matches!(link.state, State::Failed(_)))? {
            Link { session, state: State::Failed(failure), .. } => Some((session, failure)),
            _ => None,
        }
    }

    /// `session` has landed as it was built, so the rest stand.
    pub fn pop_landed(&mut self, session: SessionId) {
        self.links.pop_front_if(|link| link.session == session);
    }

    pub fn clear(&mut self) {
        self.links.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    type Tree = BTreeSet<i64>;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// A pair with the same number twice is work that fails alone.
        #[test]
        fn checks_that_end_in_any_order_land_only_green_trees_and_blame_only_red_ones(
            bad_pairs in prop::collection::vec((0..10_i64, 0..10_i64), 0..5),
            picks in prop::collection::vec(0..5_usize, 200),
        ) {
            let is_green = |tree: &Tree| !bad_pairs.iter().any(|(one, other)| tree.contains(one) && tree.contains(other));
            let (mut chain, mut main, mut waiting) = (Chain::<Tree, ()>::default(), Tree::new(), Tree::from_iter(0..10));
            let mut checks = 0;
            for pick in picks {
                while let Some(id) = waiting.iter().find(|id| !chain.has(SessionId(**id))).filter(|_| chain.checking() < 5) {
                    let tree = chain.last().unwrap_or(&main).iter().chain([id]).copied().collect();
                    checks += 1;
                    chain.push(Link { session: SessionId(*id), stack: Vec::new(), state: State::Checking(checks, tree) });
                }
                let running = chain.links.iter().filter_map(|link| if let State::Checking(check, _) = link.state { Some(check) } else { None });
                if let Some(check) = running.cycle().nth(pick) {
                    chain.judge(check, |tree| is_green(tree).then_some(()).ok_or(()));
                }
                loop {
                    let id = match (chain.pop_failed(), chain.passed().map(|(id, tree)| (id, tree.clone()))) {
                        (Some((id, ())), _) => {
                            prop_assert!(!is_green(&main.iter().copied().chain([id.0]).collect()));
                            id
                        }
                        (None, Some((id, tree))) => {
                            main.insert(id.0);
                            prop_assert!(tree == main && is_green(&main));
                            chain.pop_landed(id);
                            id
                        }
                        (None, None) => break,
                    };
                    waiting.remove(&id.0);
                }
            }
            prop_assert!(waiting.is_empty());
            prop_assert!(!bad_pairs.is_empty() || checks == 10);
        }
    }
}
