//! Runs a scenario's steps, and checks their results.

use super::calls::World;
use super::script::{Scenario, Step, words};
use super::servers::Servers;
use crate::support::ms;
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use regex::Regex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;
use testkit::PATIENCE;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

type Copies = Vec<JoinHandle<Vec<String>>>;

struct Run<'a> {
    name: &'a str,
    world: Arc<World>,
    saved: HashMap<String, String>,
    started: HashMap<String, Copies>,
}

pub async fn run(scenario: &Scenario, servers: Arc<Servers>) {
    let world = Arc::new(World::new(servers, words(scenario.rows.as_deref().unwrap_or("1..3"))));
    let mut run =
        Run { name: &scenario.name, world, saved: HashMap::new(), started: HashMap::new() };
    run.steps(&scenario.steps).await;
}

impl Run<'_> {
    async fn steps(&mut self, steps: &[Step]) {
        for (index, step) in steps.iter().enumerate() {
            if step.repeat > 0 {
                for _ in 0..step.repeat {
                    Box::pin(self.steps(&step.steps)).await;
                }
            } else if let Some(name) = &step.start {
                self.started.insert(name.clone(), self.start(step, 0));
            } else {
                let what = format!("{}: step {index}, {}", self.name, step.line);
                self.until_it_passes(step, &what).await;
            }
        }
    }

    async fn until_it_passes(&mut self, step: &Step, what: &str) {
        let deadline = Instant::now() + PATIENCE;
        for attempt in 0.. {
            let results = timeout(PATIENCE, self.results(step, attempt)).await;
            let mut results = results.unwrap_or_else(|_| panic!("{what}: it hangs"));
            if let Some(index) = step.pick {
                results = Vec::from_iter(results[0].split(' ').nth(index).map(str::to_owned));
            }
            if passes(step, &results) {
                self.saved.extend(step.save.clone().map(|name| (name, results.concat())));
                return;
            }
            assert!(step.eventually && Instant::now() < deadline, "{what}: got {results:?}");
            sleep(ms(5)).await;
        }
    }

    async fn results(&mut self, step: &Step, attempt: usize) -> Vec<String> {
        let copies = match step.line.split_once(' ') {
            Some(("join", name)) => self.started.remove(name).unwrap(),
            Some(("cancel", name)) => {
                for copy in self.started.remove(name).unwrap() {
                    copy.abort();
                    copy.await.ok();
                }
                return vec!["OK".to_owned()];
            }
            _ => self.start(step, attempt),
        };
        try_join_all(copies).await.unwrap().concat()
    }

    /// Polls each copy once, so that it has begun.
    fn start(&self, step: &Step, attempt: usize) -> Copies {
        let fill_in =
            |line: String, (name, value): (_, &String)| line.replace(&format!("${name}"), value);
        let line = self.saved.iter().fold(step.line.clone(), fill_in);
        let start_copy = |copy: usize| {
            let words = words(&line.replace("$n", &(attempt + copy).to_string()));
            let mut call = self.world.clone().call(step.clone(), words).boxed();
            match call.as_mut().now_or_never() {
                Some(results) => tokio::spawn(async { results }),
                None => tokio::spawn(call),
            }
        };
        (0..step.times.unwrap_or(1)).map(start_copy).collect()
    }
}

fn passes(step: &Step, results: &[String]) -> bool {
    let whole = |pattern| Regex::new(&format!("(?s)^(?:{pattern})$")).unwrap();
    let joined = results.join(", ");
    let is_as_expected = match (&step.is, &step.all) {
        (Some(pattern), _) => whole(pattern).is_match(&joined),
        (_, Some(pattern)) => {
            let pattern = whole(pattern);
            !results.is_empty() && results.iter().all(|result| pattern.is_match(result))
        }
        _ => !results.iter().any(|result| result.starts_with("ERROR")),
    };
    let number = joined.parse::<i64>().ok();
    is_as_expected
        && step.min.is_none_or(|min| number.is_some_and(|it| it >= min))
        && step.max.is_none_or(|max| number.is_some_and(|it| it <= max))
}
