//! Times the set-ups in the order of the best that each could do, until none could beat the best found.

use backend::error::{Error, Result};

use super::answer::Tuned;
use super::bounds::{self, Bound};
use super::measure::{Measure, Measured};
use super::smallest::nothing_fits;
use super::space::{Choices, Goal, Point, Space};
use crate::jobs::job::Job;
use crate::jobs::settings::word;

/// How many set-ups are timed at once. It is fixed, so that the answer does not depend on the threads.
const WAVE: usize = 4;

pub(crate) fn tune(job: &Job, goal: &Goal, measure: Measure) -> Result<Tuned> {
    goal.vary.keys().try_for_each(|key| job.check_sweep(&[key]))?;
    let job = &job.without_values()?;
    let space = Space::new(job, goal)?;
    let mut search = Search {
        job,
        goal,
        space: &space,
        measure,
        open: Vec::new(),
        probed: Vec::new(),
        tried: Vec::new(),
        timed: 0,
        failure: None,
    };
    let is_complete = search.probe()? && search.best_first() && search.last_resort();
    let Search { measure, tried, timed, failure, .. } = search;
    let answer = |is_complete| Tuned::new(job, goal, &space, &tried, timed, is_complete);
    if !is_complete || tried.iter().any(|(_, measured)| goal.is_met_by(measured)) {
        return answer(is_complete);
    }
    let refusal =
        failure.filter(|_| tried.is_empty()).or_else(|| nothing_fits(job, goal, &space, &tried, measure));
    refusal.map_or_else(|| answer(false), Err)
}

struct Search<'s> {
    job: &'s Job,
    goal: &'s Goal,
    space: &'s Space<'s>,
    measure: Measure<'s>,
    open: Vec<(Point, Bound)>,
    probed: Vec<(Point, Measured)>,
    tried: Vec<(Point, Measured)>,
    /// The probes count too.
    timed: usize,
    /// The first error of a set-up that could not be built.
    failure: Option<Error>,
}

impl Search<'_> {
    /// Times ever larger batches on one IPU, and opens their set-ups. Returns false if it was stopped.
    fn probe(&mut self) -> Result<bool> {
        let (space, mut families) = (self.space, Vec::<Choices>::new());
        for choices in &space.choices {
            let is_new = !families.iter().any(|family| is_of_family(choices, family));
            families.extend(is_new.then(|| Choices {
                io: "none".to_owned(),
                state_location: "sram".to_owned(),
                ..choices.clone()
            }));
        }
        let has_points = |&batch: &u64| {
            space.machines.iter().any(|&machine| space.points(batch, machine).next().is_some())
        };
        // A model with no axis for its batch has only the size that it was exported with, which its probe finds.
        let batches = match space.batch_key {
            Some(_) => Vec::from_iter(space.batches.iter().copied().filter(has_points)),
            None => vec![1],
        };
        let (mut batches, mut has_any) = (batches.into_iter(), false);
        while !families.is_empty() && batches.len() > 0 {
            let next = Vec::from_iter(batches.by_ref().take(2));
            let probe = |batch, choices: &Choices| Point {
                ipus: 1,
                replicas: 1,
                batch,
                micro_batches: 2,
                choices: choices.clone(),
            };
            // Probes of one batch share most of their prices, so threads should start on different ones.
            let mut probes = Vec::from_iter(
                families.iter().flat_map(|choices| next.iter().map(move |&batch| probe(batch, choices))),
            );
            probes.retain(|probe| self.could_fit(probe));
            let settings =
                probes.iter().map(|probe| [space.settings(probe), vec![word("model.stages", "")]].concat());
            let Some(results) = (self.measure)(self.job, &Vec::from_iter(settings)) else { return Ok(false) };
            self.timed += results.len();
            for (mut probe, result) in probes.into_iter().zip(results) {
                let measured = match result {
                    Err(error) if !has_any => return Err(error),
                    Err(_) => {
                        families.retain(|family| *family != probe.choices);
                        continue;
                    }
                    Ok(measured) => measured,
                };
                if space.batch_key.is_none() {
                    probe.batch = (measured.samples / probe.micro_batches).max(1);
                }
                has_any |= self.open_after(&probe, &measured);
                self.probed.push((probe.clone(), measured.clone()));
                if bounds::is_beyond_any_machine(&probe, &measured)
                    || self.is_too_slow(bounds::from_probe((&probe, &measured), &probe))
                {
                    families.retain(|family| *family != probe.choices);
                }
            }
        }
        if !has_any {
            return Err(Error::invalid("no batch, micro-batches and replicas multiply to the global batch")
                .with_help("give a `--global-batch` that those which are fixed divide"));
        }
        Ok(true)
    }

    /// Whether the latest probe of its family leaves any hope for the set-ups that this one stands for.
    fn could_fit(&self, probe: &Point) -> bool {
        let latest = self.probed.iter().rfind(|(earlier, _)| earlier.choices == probe.choices);
        latest.is_none_or(|(earlier, measured)| {
            stood_for(self.space, probe)
                .any(|point| bounds::busiest_share((earlier, measured), &point).is_some())
        })
    }

    /// Opens the set-ups that a probe stands for. Returns whether there are any.
    fn open_after(&mut self, probe: &Point, measured: &Measured) -> bool {
        let (family, before) = (stood_for(self.space, probe), self.open.len());
        self.open.extend(family.map(|point| (point.clone(), bounds::from_probe((probe, measured), &point))));
        self.open.len() > before
    }

    fn is_too_slow(&self, bound: Bound) -> bool {
        self.goal.max_latency_seconds.is_some_and(|most| bound.latency_seconds > most)
    }

    /// Returns false if it was stopped.
    fn best_first(&mut self) -> bool {
        loop {
            let valid = self.tried.iter().filter(|(_, measured)| self.goal.is_met_by(measured));
            let best = valid.map(|(_, measured)| measured.rate()).fold(0.0, f64::max);
            let mut open = std::mem::take(&mut self.open);
            open.retain(|(point, bound)| bound.rate(point) > best && !self.is_too_slow(*bound));
            open.sort_by(|a, b| b.1.rate(&b.0).total_cmp(&a.1.rate(&a.0)));
            // One set-up says much of the others on its machine, so a wave takes only one of each batch there.
            let mut shapes = Vec::new();
            let is_next = |(point, _): &mut (Point, Bound)| {
                let shape = (point.ipus, point.replicas, point.batch);
                let is_next = shapes.len() < WAVE && !shapes.contains(&shape);
                shapes.extend(is_next.then_some(shape));
                is_next
            };
            let mut wave = Vec::from_iter(open.extract_if(.., is_next));
            // Large batches take longest, and would leave the other threads idle if they came last.
            wave.sort_by_key(|(point, _)| std::cmp::Reverse(point.batch));
            self.open = open;
            if wave.is_empty() {
                return true;
            }
            let settings = Vec::from_iter(wave.iter().map(|(point, _)| self.space.settings(point)));
            let Some(results) = (self.measure)(self.job, &settings) else { return false };
            self.timed += results.len();
            wave.into_iter().zip(results).for_each(|(tried, result)| self.learn(tried, result));
        }
    }

    /// The bounds are not exact, so before it says that nothing fits, it times each machine's most frugal set-up.
    /// Returns false if it was stopped.
    fn last_resort(&mut self) -> bool {
        if self.tried.iter().any(|(_, measured)| measured.fits()) {
            return true;
        }
        let (space, probed) = (self.space, self.probed.first());
        let points = probed.iter().flat_map(|(probe, _)| {
            space.machines.iter().flat_map(|&machine| {
                space.points(probe.batch, machine).filter(|point| space.is_frugal(&point.choices)).last()
            })
        });
        let untried = points.filter(|point| self.tried.iter().all(|(tried, _)| tried != point));
        self.open = untried.map(|point| (point, Bound::OPEN)).collect();
        self.best_first()
    }

    fn learn(&mut self, tried: (Point, Bound), result: Result<Measured>) {
        let point = &tried.0;
        match result {
            Ok(measured) => {
                let has_most_memory =
                    point.choices.available_memory == self.space.choices[0].available_memory;
                for open in &mut self.open {
                    open.1 = open.1.and(bounds::from_tried((point, &measured), &open.0));
                    if has_most_memory {
                        open.1 = open.1.and(bounds::from_pipeline((&tried, &measured), open));
                    }
                }
                self.tried.push((tried.0, measured));
            }
            // A model that cannot be split so, or a chip with no I/O tiles to spare, fails with any batch.
            Err(error) => {
                let kind = |point: &Point| {
                    (
                        point.ipus,
                        point.replicas,
                        point.choices.io.clone(),
                        point.choices.state_location.clone(),
                    )
                };
                self.open.retain(|(other, _)| {
                    kind(other) != kind(point) || other.choices.others != point.choices.others
                });
                self.failure.get_or_insert(error);
            }
        }
    }
}

fn stood_for(space: &Space, probe: &Point) -> impl Iterator<Item = Point> {
    let points = space.machines.iter().flat_map(|&machine| space.points(probe.batch, machine));
    points.filter(|point| is_of_family(&point.choices, &probe.choices))
}

/// Whether one probe stands for both.
fn is_of_family(choices: &Choices, other: &Choices) -> bool {
    (choices.recomputes, &choices.others) == (other.recomputes, &other.others)
}

impl Goal {
    pub(super) fn is_met_by(&self, measured: &Measured) -> bool {
        measured.fits() && self.max_latency_seconds.is_none_or(|most| measured.latency_seconds <= most)
    }
}
