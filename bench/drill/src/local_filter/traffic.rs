//! Sends the flood and the new rows to the instances, and checks every answer.

use super::instance::Instance;
use crate::events::local_filter::NEW_ROWS_PER_SECOND;
use crate::events::{Action, Event, PROCESSES};
use crate::orders::{ROWS, is_real, real_id};
use crate::schedule;
use anyhow::{Result, ensure};
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
struct Step {
    id: i64,
    reader: usize,
    /// The instance that first creates the row, if it is new.
    creator: Option<usize>,
}

/// The latencies are sorted, and are those of right answers.
#[derive(Default)]
pub struct Answers {
    pub old_rows: Vec<Duration>,
    pub new_rows: Vec<Duration>,
    pub bogus_ids: Vec<Duration>,
    pub real_rows_rejected: u64,
    pub failures: Vec<String>,
}

pub fn new_rows() -> u64 {
    NEW_ROWS_PER_SECOND * Event::LocalFilter.length() / 1000
}

pub async fn send(instances: Arc<[Instance]>, start: Instant) -> Result<Answers> {
    let steps = steps();
    let mut tasks = Vec::with_capacity(steps.len());
    let mut batches = schedule::play(steps, start);
    while let Some((due, batch)) = batches.recv().await {
        for (_, step) in batch {
            tasks.push((step, tokio::spawn(perform(instances.clone(), step, due))));
        }
    }
    let mut answers = Answers::default();
    for (step, task) in tasks {
        match task.await? {
            Err(error) => answers.failures.push(format!("{error:#}")),
            Ok(None) => answers.real_rows_rejected += 1,
            Ok(Some(time)) if step.creator.is_some() => answers.new_rows.push(time),
            Ok(Some(time)) if is_real(step.id) => answers.old_rows.push(time),
            Ok(Some(time)) => answers.bogus_ids.push(time),
        }
    }
    for times in [&mut answers.old_rows, &mut answers.new_rows, &mut answers.bogus_ids] {
        times.sort_unstable();
    }
    Ok(answers)
}

/// The read's latency, or `None` if a real row was not found.
async fn perform(
    instances: Arc<[Instance]>,
    step: Step,
    mut due: Instant,
) -> Result<Option<Duration>> {
    if let Some(creator) = step.creator {
        instances[creator].create(step.id).await?;
        due = Instant::now();
    }
    let is_found = instances[step.reader].read(step.id).await?.is_some();
    ensure!(is_real(step.id) || !is_found, "the bogus id {} was found", step.id);
    Ok((is_found == is_real(step.id)).then(|| due.elapsed()))
}

fn steps() -> Vec<(u64, Step)> {
    let mut steps = Vec::new();
    for process in 0..PROCESSES {
        for (at, action) in Event::LocalFilter.traffic(process) {
            if let Action::Read(id) = action {
                steps.push((at, Step { id, reader: process as usize, creator: None }));
            }
        }
    }
    for turn in 0..new_rows() {
        let [creator, reader] = [turn, turn + 1].map(|turn| (turn % PROCESSES) as usize);
        let step = Step { id: real_id(ROWS + turn as i64), reader, creator: Some(creator) };
        steps.push((turn * 1000 / NEW_ROWS_PER_SECOND, step));
    }
    steps.sort_by_key(|(at, _)| *at);
    steps
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::flood;
    use std::collections::HashSet;

    #[test]
    fn each_new_row_is_read_through_another_instance_amid_the_whole_flood() {
        let (new, others): (Vec<_>, Vec<_>) =
            steps().into_iter().map(|(_, step)| step).partition(|step| step.creator.is_some());
        assert!(new.iter().all(|step| step.creator != Some(step.reader)));
        assert!(new.iter().all(|step| is_real(step.id) && step.id >= real_id(ROWS)));
        assert_eq!(new.iter().map(|step| step.id).collect::<HashSet<_>>().len(), 1900);
        assert_eq!(others.iter().filter(|step| !is_real(step.id)).count() as u64, flood::BOGUS_IDS);
    }
}
