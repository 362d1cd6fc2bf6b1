//! Says why a search found nothing, and what would do.

use backend::error::{Error, ErrorKind};
use traces::text::{counted, duration};

use super::measure::{Measure, Measured};
use super::space::{Goal, Point, Space};
use crate::jobs::job::Job;
use crate::jobs::settings::{flags, word};

/// A replica lies within one rack.
const MOST_IPUS: u64 = 64;

/// `None` if the search is stopped before it knows.
pub(super) fn nothing_fits(
    job: &Job,
    goal: &Goal,
    space: &Space,
    tried: &[(Point, Measured)],
    measure: Measure,
) -> Option<Error> {
    let refusal = |message: String| Error::new(ErrorKind::DoesNotFit, message);
    let (machine, batch) = (counted(space.machines[0].0 * space.machines[0].1, "IPU"), space.batches[0]);
    let choices = space.choices.iter().rfind(|choices| space.is_frugal(choices)).unwrap_or(&space.choices[0]);
    let settings = |ipus| {
        let micro_batches = goal.global_batch.map_or(1, |samples| samples.div_ceil(batch));
        space.settings(&Point { ipus, replicas: 1, batch, micro_batches, choices: choices.clone() })
    };
    let mut run = |ipus| {
        measure(job, &[[settings(ipus), vec![word("model.stages", "")]].concat()])?.pop().map(Result::ok)
    };

    let own = space.machines.iter().map(|machine| machine.0).max().unwrap_or(1);
    if let Some(most) = goal.max_latency_seconds {
        let fitting =
            tried.iter().map(|(_, measured)| measured.clone()).chain(run(own)?).filter(Measured::fits);
        if let Some(least) = fitting.map(|measured| measured.latency_seconds).reduce(f64::min) {
            return Some(
                refusal(format!("no set-up that fits on {machine} has a latency within {}", duration(most)))
                    .with_help(format!("the least that was found is {}", duration(least))),
            );
        }
    }
    // A count that the model cannot be split into is too many, as one that fits is enough.
    let (mut too_few, mut enough, mut fewest) = (own, MOST_IPUS + 1, None);
    while too_few + 1 < enough {
        let ipus = if enough > MOST_IPUS { (2 * too_few).min(MOST_IPUS) } else { too_few.midpoint(enough) };
        match run(ipus)?.map(|measured| measured.fits()) {
            Some(false) => too_few = ipus,
            fits => (enough, fewest) = (ipus, fits.map(|_| ipus).or(fewest)),
        }
    }
    Some(refusal(format!("no set-up fits on {machine}")).with_help(match fewest {
        Some(ipus) => {
            format!("the fewest that would do are {ipus} IPUs, as with `{}`", flags(&settings(ipus)))
        }
        None => "more IPUs would not do either; try `--type f16`, or smaller dimensions".to_owned(),
    }))
}
