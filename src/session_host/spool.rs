//! What a session host keeps for its daemon: outputs until a step has taken them in, and steps until they are stored.

use std::{collections::VecDeque, io, sync::Arc};

use super::protocol::{FromHost, Input, Output, Parts, Step};
use crate::{model::limits, protocol::encode};

#[derive(Default)]
pub struct Spool {
    /// The outputs, each as its number, its frame and the room that it takes.
    outputs: VecDeque<(u64, Arc<[u8]>, usize)>,
    bytes: usize,
    last_output: u64,
    prepared: VecDeque<Step>,
    pub committed: u64,
    pub parts: Parts,
}

impl Spool {
    /// Without room, nothing more is read from the program, which then waits.
    pub fn has_room(&self) -> bool {
        self.bytes < limits::SPOOL
    }

    pub fn is_empty(&self) -> bool {
        self.outputs.is_empty()
    }

    /// Whether a daemon has given it anything to keep.
    pub fn is_in_use(&self) -> bool {
        self.committed > 0 || !self.prepared.is_empty()
    }

    pub fn push(&mut self, output: Output) -> io::Result<Arc<[u8]>> {
        self.last_output += 1;
        // Only a later output frees these, so they must not keep that out.
        let takes_room = !matches!(output, Output::Sandbox(_));
        let frame = Arc::<[u8]>::from(encode(&FromHost::Output { number: self.last_output, output })?);
        let room = if takes_room { frame.len() } else { 0 };
        self.bytes += room;
        self.outputs.push_back((self.last_output, frame.clone(), room));
        Ok(frame)
    }

    pub fn prepare(&mut self, step: Step) {
        self.prepared.push_back(step);
    }

    /// Gives the inputs that may now reach the program.
    pub fn commit(&mut self, number: u64) -> Vec<Input> {
        let mut inputs = Vec::new();
        while let Some(step) = self.prepared.pop_front_if(|step| step.number <= number) {
            while let Some((.., room)) = self.outputs.pop_front_if(|(output, ..)| *output <= step.heard) {
                self.bytes -= room;
            }
            self.committed = step.number;
            self.parts.extend(step.parts);
            inputs.extend(step.inputs);
        }
        inputs
    }

    /// Commits up to `stored` for a new daemon, and drops the later steps, which that daemon makes again.
    pub fn attach(&mut self, stored: u64) -> Vec<Input> {
        let inputs = self.commit(stored);
        self.prepared.clear();
        inputs
    }

    pub fn frames(&self) -> impl Iterator<Item = Arc<[u8]>> {
        self.outputs.iter().map(|(_, frame, _)| frame.clone())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn numbers(spool: &Spool) -> VecDeque<u64> {
        spool.outputs.iter().map(|(number, ..)| *number).collect()
    }

    fn cancelled(inputs: Vec<Input>) -> impl Iterator<Item = u64> {
        inputs
            .into_iter()
            .filter_map(|input| if let Input::Cancel(number) = input { Some(number) } else { None })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// The daemon of this test stores one event for each output, and answers each with one input.
        #[test]
        fn each_output_is_stored_once_and_answered_once_wherever_the_daemon_dies(moves in prop::collection::vec(0..5, 0..120)) {
            let mut spool = Spool::default();
            let (mut unheard, mut unstored) = (VecDeque::new(), VecDeque::new());
            let (mut events, mut answers, mut last_step, mut stored) = (Vec::new(), Vec::new(), 0, 0);
            let finish = [vec![1; 120], vec![2; 120], vec![3]].concat();
            for next in moves.into_iter().chain(finish) {
                match next {
                    0 => {
                        spool.push(Output::HungUp(0)).unwrap();
                        unheard.push_back(spool.last_output);
                    }
                    1 => if let Some(heard) = unheard.pop_front() {
                        last_step += 1;
                        spool.prepare(Step { number: last_step, heard, inputs: vec![Input::Cancel(heard)], parts: Parts::new() });
                        unstored.push_back((last_step, heard));
                    },
                    2 => if let Some((step, heard)) = unstored.pop_front() {
                        stored = step;
                        events.push(heard);
                    },
                    3 => answers.extend(cancelled(spool.commit(stored))),
                    _ => {
                        answers.extend(cancelled(spool.attach(stored)));
                        (unheard, last_step) = (numbers(&spool), spool.committed);
                        unstored.clear();
                    }
                }
                prop_assert!(events.starts_with(&answers), "an answer came before its event was stored");
            }
            let all = Vec::from_iter(1..=spool.last_output);
            prop_assert_eq!((&events, &answers, spool.bytes), (&all, &all, 0));
        }
    }
}
