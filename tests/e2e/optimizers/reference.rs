//! What the optimizers should compute, in plain arithmetic.

use serde_json::{Value, json};

use super::{STEPS, WEIGHTS, program};
use crate::support::{summary, values};

/// One weight's textbook update, in `f64`.
struct Reference<'a> {
    kind: &'a str,
    settings: &'a Value,
    w: Vec<f64>,
    state: Vec<[f64; 3]>,
}

fn norm<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    values.into_iter().map(|value| value * value).sum::<f64>().sqrt()
}

impl Reference<'_> {
    fn step(&mut self, gradient: &[f64], t: i32) {
        let (kind, get) =
            (self.kind, |key: &str, default: f64| self.settings[key].as_f64().unwrap_or(default));
        let (wd, momentum, eps) = (get("weight_decay", 0.0), get("momentum", 0.0), get("eps", 1e-6));
        let (b1, b2, alpha) = (get("beta1", 0.9), get("beta2", 0.999), get("alpha", 0.99));
        let is_l2 = kind.starts_with("sgd") || self.settings["weight_decay_mode"] == "l2";
        let bias = |beta: f64| if kind.ends_with("no_bias") { 1.0 } else { 1.0 - beta.powi(t) };
        let direction = |((&w, &g), [a, b, p]): ((&f64, &f64), &mut [f64; 3])| {
            let (g, decay) = if is_l2 { (g + wd * w, 0.0) } else { (g, wd * w) };
            let u = match kind {
                "sgd0" | "sgd1" | "sgd2" => (1.0 - get("dampening", 0.0)) * g,
                "adamax" => {
                    (*a, *b) = (b1 * *a + (1.0 - b1) * g, (b2 * *b).max(g.abs()));
                    *a / bias(b1) / (*b + eps)
                }
                "adagrad" => {
                    *a += g * g;
                    g / (a.sqrt() + eps)
                }
                "rmsprop" | "centered_rmsprop" => {
                    (*a, *b) = (alpha * *a + (1.0 - alpha) * g * g, alpha * *b + (1.0 - alpha) * g);
                    g / ((*a - if kind == "rmsprop" { 0.0 } else { *b * *b }).sqrt() + eps)
                }
                "adadelta" => {
                    *a = alpha * *a + (1.0 - alpha) * g * g;
                    let u = ((*b + eps) / (*a + eps)).sqrt() * g;
                    *b = alpha * *b + (1.0 - alpha) * u * u;
                    u
                }
                _ => {
                    (*a, *b) = (b1 * *a + (1.0 - b1) * g, b2 * *b + (1.0 - b2) * g * g);
                    *a / bias(b1) / ((*b / bias(b2)).sqrt() + eps)
                }
            };
            *p = momentum * *p + u;
            decay + if self.settings["nesterov"] == true { g + momentum * *p } else { *p }
        };
        let u: Vec<f64> = self.w.iter().zip(gradient).zip(&mut self.state).map(direction).collect();
        let trust = if kind.starts_with("lamb") {
            norm(&self.w).min(get("max_weight_norm", 10.0)) / norm(&u)
        } else {
            1.0
        };
        let rate = get("learning_rate", 0.05) * trust;
        self.w.iter_mut().zip(u).for_each(|(w, u)| *w -= rate * u);
    }
}

/// The weights that `program` should end with, given the settings of each.
pub fn expected(kind: &str, settings: [&Value; 2]) -> [Vec<f64>; 2] {
    let start = summary(&program("sgd0", &json!({})), &["--set", "steps=0"]);
    let get = |key: &str| settings[0][key].as_f64().unwrap_or(1.0);
    let (batches, replicas) = (get("accumulation_steps"), get("replicas"));
    let is_mean = settings[0]["accumulation"].as_str().is_some_and(|mode| mode != "sum");
    let scale = if is_mean { 1.0 } else { batches * replicas } / get("loss_scaling");
    let mut weights = [0, 1].map(|at| {
        let w = values(&start, WEIGHTS[at]);
        Reference { kind, settings: settings[at], state: vec![[0.0; 3]; w.len()], w }
    });
    for t in 1..=STEPS {
        let mut gradients = [0, 1].map(|at| {
            let pairs = weights[at].w.iter().zip(values(&start, &format!("x{}", WEIGHTS[at])));
            pairs.map(|(w, x)| scale * (w * 0.5 + x * (batches + replicas) / 2.0)).collect::<Vec<_>>()
        });
        if let Some(limit) = settings[0]["clip_norm"].as_f64() {
            let factor = limit / limit.max(norm(gradients.iter().flatten()));
            gradients.iter_mut().flatten().for_each(|g| *g *= factor);
        }
        weights.iter_mut().zip(&gradients).for_each(|(weight, gradient)| weight.step(gradient, t as i32));
    }
    weights.map(|weight| weight.w)
}
