//! The figures that only a whole model has.

use std::fmt::{self, Formatter};

use serde::{Deserialize, Serialize};

use crate::profile::ModelProfile;
use crate::text::{counted, duration, grouped, printable, shell_words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelSummary {
    /// Their elements.
    pub weights: u64,
    pub samples: u64,
    pub samples_per_second: f64,
    /// One micro-batch from its input to its output, or in training one step.
    pub latency_seconds: f64,
    pub flops: f64,
    /// The flops, against those that all the IPUs could have done in the time.
    pub peak_share: f64,
    /// The flags that would place the stages as they were chosen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stage_flags: Vec<String>,
    /// The error on the nearest kind of measured run, in words.
    pub trust: String,
}

impl ModelSummary {
    /// A model that only rearranges its inputs can take no time, and then has rates of 0.
    /// `through_pipeline` is the longest that a micro-batch takes through a pipeline, if there is one.
    pub fn new(model: &ModelProfile, seconds: f64, through_pipeline: Option<f64>) -> Self {
        let per_second = |amount: f64| if seconds > 0.0 { amount / seconds } else { 0.0 };
        Self {
            weights: model.weights,
            samples: model.samples,
            samples_per_second: per_second(model.samples as f64),
            latency_seconds: through_pipeline
                .filter(|_| !model.trains)
                .unwrap_or(seconds / model.repeats as f64),
            flops: model.flops,
            trust: model.trust.clone(),
            peak_share: per_second(model.seconds_at_peak),
            stage_flags: model
                .chosen_stages
                .iter()
                .flat_map(|stage| ["--stage".to_owned(), stage.clone()])
                .collect(),
        }
    }

    /// `host_share` is the part of the time that goes on transfers with the host.
    pub(super) fn write(&self, f: &mut Formatter, host_share: f64) -> fmt::Result {
        write!(f, "{} samples a second", rate(self.samples_per_second))?;
        if host_share > 0.05 && host_share < 1.0 {
            write!(
                f,
                " ({} without the host's transfers)",
                rate(self.samples_per_second / (1.0 - host_share))
            )?;
        }
        writeln!(f, ", with a latency of {}", duration(self.latency_seconds))?;
        if !self.stage_flags.is_empty() {
            writeln!(f, "Chosen stages: {}", printable(&shell_words(&self.stage_flags)))?;
        }
        let (weights, samples) = (counted(self.weights, "weight"), counted(self.samples, "sample"));
        writeln!(
            f,
            "{weights}, {samples}, {:.3e} flops: {:.1}% of the peak\n",
            self.flops,
            100.0 * self.peak_share
        )
    }
}

/// Writes a rate, with a decimal only if it is small.
pub fn rate(per_second: f64) -> String {
    if per_second < 99.95 { format!("{per_second:.1}") } else { grouped(per_second.round() as u128) }
}
