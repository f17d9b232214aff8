//! Questions that an agent asks without waiting. The answer steers its turn, or else is its next task.

use super::Supervisor;
use crate::{
    daemon::{approvals::Asker, queue::Placement},
    model::{Answer, Prompt, Question, SessionId, Subject},
};

impl Supervisor {
    pub(super) fn raise_questions(&mut self, id: SessionId, questions: Vec<Question>) {
        let sandboxed = self.sessions[id].sandbox.contains();
        self.raise_aside(id, Asker::Questions, Subject::Questions(questions), |approval| {
            (approval.class, approval.sandboxed) = (None, sandboxed);
            approval.reason = "wants your answer, and works on meanwhile".to_owned();
        });
    }

    pub(super) fn pass_on_replies(&mut self, id: SessionId, asked: &Subject, answer: &Answer) {
        let text = match (asked, answer) {
            (Subject::Questions(questions), Answer::Replies(replies)) => {
                let pairs = questions
                    .iter()
                    .zip(replies)
                    .map(|(asked, reply)| format!("{}\n{reply}", asked.question));
                format!("My answer to what you asked:\n\n{}", Vec::from_iter(pairs).join("\n\n"))
            }
            (_, Answer::Deny { message: Some(message) }) => format!("About what you asked: {message}"),
            _ => return,
        };
        let prompt = Prompt::from(text.as_str());
        if self.runs.origin(id).turn.is_some() {
            self.steer(id, prompt);
        } else {
            self.queue.add(id, prompt, Placement::Steer, &mut self.journal);
            self.should_schedule = true;
        }
    }
}
