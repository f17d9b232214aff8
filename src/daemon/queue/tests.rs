use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::model::{Problem, Reason, TaskOptions};

struct Bench {
    queue: Queue,
    journal: Journal,
    ended: HashMap<TaskId, Task>,
}

impl Bench {
    fn new() -> Self {
        let journal = Journal::detached();
        Self { queue: Queue::default(), journal, ended: HashMap::new() }
    }

    fn parents(&self, ids: &[i64]) -> Parents {
        let known = |id: &i64| self.queue.get(TaskId(*id)).or(self.ended.get(&TaskId(*id))).cloned();
        Parents(BTreeSet::from_iter(ids).into_iter().filter_map(known).collect())
    }

    fn add(
        &mut self,
        session: i64,
        priority: Priority,
        after: &[i64],
        replaced: &[TaskId],
    ) -> Result<TaskId> {
        let mut task = Task {
            options: TaskOptions { priority, ..TaskOptions::default() },
            ..self.queue.draft(SessionId(session), "go".into())
        };
        self.queue.place(&mut task, Placement::Back);
        self.queue.admit(task, &self.parents(after), replaced, &mut self.journal)
    }

    fn end(&mut self, id: TaskId, outcome: &Outcome) {
        self.ended.extend(self.queue.finish(id, None, outcome, &mut self.journal).map(|task| (id, task)));
    }

    fn order(&self) -> Vec<i64> {
        self.queue.iter().map(|task| task.id.0).collect()
    }
}

#[test]
fn a_task_moves_one_place_at_a_time_across_priorities() {
    let mut bench = Bench::new();
    for priority in [Priority::Low, Priority::Normal, Priority::High, Priority::Normal] {
        bench.add(1, priority, &[], &[]).unwrap();
    }
    assert_eq!(bench.order(), [3, 2, 4, 1]);
    let (up, down) = (Movement::Up, Movement::Down);
    for (movement, order) in [
        (up, [3, 2, 1, 4]),
        (up, [3, 1, 2, 4]),
        (up, [1, 3, 2, 4]),
        (up, [1, 3, 2, 4]),
        (down, [3, 1, 2, 4]),
        (down, [3, 2, 1, 4]),
    ] {
        bench.queue.shift(TaskId(1), movement, &mut bench.journal).unwrap();
        assert_eq!(bench.order(), order);
    }
}

#[test]
fn a_hold_reaches_the_end_of_a_long_chain_and_is_lifted_by_a_retry() {
    let mut bench = Bench::new();
    for number in 0..10_000 {
        bench.add(number % 7, Priority::Normal, &[number], &[]).unwrap();
    }
    let cycle = bench
        .queue
        .set_parents(TaskId(1), &bench.parents(&[10_000]), &mut bench.journal)
        .unwrap_err()
        .to_string();
    assert!(
        cycle.contains("t1 waits for t10000, ") && cycle.contains("and so on") && cycle.len() < 500,
        "{cycle}"
    );
    bench.end(TaskId(1), &Outcome::Failed(Problem::new(Reason::Crash, "")));
    assert!(bench.queue.iter().all(|task| task.held_by == Some(TaskId(1))));
    bench.add(8, Priority::Normal, &[], &[TaskId(1)]).unwrap();
    assert!(bench.queue.iter().all(|task| task.reason.is_none()));
}

#[derive(Clone, Debug)]
enum Step {
    Add(i64, Priority, Vec<i64>),
    Retry(i64, i64),
    After(i64, Vec<i64>),
    Move(i64, Movement),
    Prioritise(i64, Priority),
    Cancel(i64),
}

fn step() -> impl Strategy<Value = Step> {
    let priority = || prop::sample::select(vec![Priority::High, Priority::Normal, Priority::Low]);
    let movement = prop::sample::select(vec![Movement::Up, Movement::Down, Movement::First, Movement::Last]);
    let (task, tasks) = (|| 1..12_i64, || prop::collection::vec(1..12_i64, 0..3));
    prop_oneof![
        3 => (0..3_i64, priority(), tasks()).prop_map(|(session, priority, after)| Step::Add(session, priority, after)),
        1 => (0..3_i64, task()).prop_map(|(session, task)| Step::Retry(session, task)),
        1 => (task(), tasks()).prop_map(|(task, after)| Step::After(task, after)),
        1 => (task(), movement).prop_map(|(task, to)| Step::Move(task, to)),
        1 => (task(), priority()).prop_map(|(task, to)| Step::Prioritise(task, to)),
        1 => task().prop_map(Step::Cancel),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_accepted_runs_to_its_end_unless_it_says_what_holds_it(steps in prop::collection::vec(step(), 1..40)) {
        let mut bench = Bench::new();
        for step in steps {
            let before: Vec<_> = bench.queue.iter().cloned().collect();
            let result = match step {
                Step::Add(session, priority, after) => bench.add(session, priority, &after, &[]).map(drop),
                Step::Retry(session, old) if bench.ended.contains_key(&TaskId(old)) => bench.add(session, Priority::Normal, &[], &[TaskId(old)]).map(drop),
                Step::Retry(..) => Ok(()),
                Step::After(id, after) => bench.queue.set_parents(TaskId(id), &bench.parents(&after), &mut bench.journal),
                Step::Move(id, to) => bench.queue.shift(TaskId(id), to, &mut bench.journal),
                Step::Prioritise(id, to) => bench.queue.prioritise(TaskId(id), to, &mut bench.journal),
                Step::Cancel(id) => {
                    bench.end(TaskId(id), &Outcome::Cancelled);
                    Ok(())
                }
            };
            prop_assert!(result.is_ok() || bench.queue.iter().eq(&before), "a refusal changed the queue");
            for task in bench.queue.iter() {
                let is_held = task.waits_for.iter().any(|id| bench.queue.get(*id).is_none_or(|parent| parent.held_by.is_some()));
                prop_assert_eq!(task.held_by.is_some(), is_held);
            }
        }
        while !bench.order().is_empty() {
            let ready = bench.queue.due(1, |_| true).first().map(|task| (task.id, Outcome::Done));
            let held = bench.queue.iter().find(|task| task.held_by.is_some()).map(|task| (task.id, Outcome::Cancelled));
            let (id, outcome) = ready.or(held).expect("the queue is stuck");
            bench.end(id, &outcome);
        }
    }
}

#[test]
fn the_most_urgent_task_of_each_free_session_starts_while_slots_last() {
    let mut bench = Bench::new();
    for (session, priority, after) in [
        (1, Priority::Normal, &[][..]),
        (1, Priority::Normal, &[]),
        (2, Priority::High, &[]),
        (3, Priority::High, &[1]),
        (4, Priority::Low, &[]),
    ] {
        bench.add(session, priority, after, &[]).unwrap();
    }
    let due = |slots, busy| {
        Vec::from_iter(bench.queue.due(slots, |session| session.0 != busy).iter().map(|task| task.id.0))
    };
    assert_eq!([due(9, 0), due(2, 0), due(2, 2), due(0, 0)], [vec![3, 1, 5], vec![3, 1], vec![1, 5], vec![]]);
}
