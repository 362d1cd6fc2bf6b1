//! Rebuilds the vendor's benchmarks of single layers: the forward pass, both gradients and the weights' update.

use ipusim::{Program, RunOptions};
use serde::Deserialize;
use serde_json::{Value, json};

/// A row of `conv-model-runs.csv`. A fully connected layer has no spatial axes.
#[derive(Deserialize)]
pub struct Layer {
    pub kind: String,
    #[serde(rename = "type")]
    ty: String,
    batch: u64,
    field: String,
    kernel: String,
    stride: String,
    pad_lower: String,
    pad_upper: String,
    groups: u64,
    in_channels: u64,
    out_channels: u64,
    cycles: u64,
}

impl Layer {
    /// Its line in the page's table.
    pub fn class(&self) -> &'static str {
        match self.kind.as_str() {
            "fc" if self.cycles < 30_000 => "Fully connected, under 30,000 cycles",
            "fc" => "Fully connected, larger",
            _ if self.groups > 1 => "Depthwise",
            _ if self.in_channels <= 4 => "First layers, of up to 4 channels",
            _ if self.kernel == "1x1" => "Pointwise",
            _ => "Other convolutions",
        }
    }

    /// How far the prediction is above the vendor's estimate, as a share of that.
    pub fn error(&self) -> f64 {
        let options = RunOptions::default().timing_only(true).allow_oversize(true);
        let run = Program::from_json(&self.program()).unwrap().run(&options).unwrap();
        run.total_cycles() as f64 / self.cycles as f64 - 1.0
    }

    fn program(&self) -> Value {
        let ([x, w, y], mut ops) =
            if self.kind == "fc" { self.fully_connected() } else { self.convolution() };
        ops.push(json!({"op": "scaled_add", "dst": "w", "src": "dw", "scale": -0.5}));
        let [x, w, y] = [x, w, y].map(|shape| json!({"type": self.ty, "shape": shape, "mapping": "auto"}));
        json!({"format": 1, "tensors": {"x": x, "dx": x, "w": w, "dw": w, "y": y, "dy": y}, "program": ops})
    }

    /// The shapes of the input, the weights and the result, and the three passes.
    fn fully_connected(&self) -> ([Vec<u64>; 3], Vec<Value>) {
        let Self { groups, batch, in_channels: inputs, out_channels: outputs, .. } = *self;
        let ops = vec![
            json!({"op": "matmul", "out": "y", "a": "x", "b": "w"}),
            json!({"op": "matmul", "out": "dx", "a": "dy", "b": "w", "transpose_b": true}),
            json!({"op": "matmul", "out": "dw", "a": "x", "b": "dy", "transpose_a": true}),
        ];
        ([[groups, batch, inputs], [groups, inputs, outputs], [groups, batch, outputs]].map(Vec::from), ops)
    }

    fn convolution(&self) -> ([Vec<u64>; 3], Vec<Value>) {
        let Self { groups, batch, in_channels: inputs, out_channels: outputs, .. } = *self;
        let [field, kernel, stride, lower, upper] =
            [&self.field, &self.kernel, &self.stride, &self.pad_lower, &self.pad_upper].map(|extents| {
                Vec::from_iter(extents.split('x').map(|extent| extent.parse::<u64>().unwrap()))
            });
        let [height, width] =
            [0, 1].map(|axis| (field[axis] + lower[axis] + upper[axis] - kernel[axis]) / stride[axis] + 1);
        let mut ops = vec![
            json!({"op": "conv", "out": "y", "x": "x", "weights": "w"}),
            json!({"op": "conv_grad", "out": "dx", "grad": "dy", "weights": "w"}),
            json!({"op": "conv_weights_grad", "out": "dw", "grad": "dy", "x": "x"}),
        ];
        for op in &mut ops {
            op["stride"] = json!(stride);
            op["padding"] = json!([[lower[0], upper[0]], [lower[1], upper[1]]]);
            op["groups"] = json!(groups);
        }
        let shapes = [
            vec![batch, groups * inputs, field[0], field[1]],
            vec![groups * outputs, inputs, kernel[0], kernel[1]],
            vec![batch, groups * outputs, height, width],
        ];
        (shapes, ops)
    }
}
