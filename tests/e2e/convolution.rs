//! A convolution's plans: which one each kind of layer gets, and how the cycles follow the planner's estimate.
//! `tests/python/test_convolutions.py` compares the values with PyTorch's.

use backend::planner::{MatMulPlan, Pass};
use ipusim::{Convolution, Graph, Init, Mapping, PlanOptions, RunOptions};
use isa::ElementType::{self, F16, F32};
use isa::Target;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use vertices::sliding::ConvAxis;

use crate::matmul::planned;
use crate::support::{Folder, summary, total_cycles};

/// A square convolution that is padded by half of its kernel.
#[derive(Clone, Copy, Debug)]
struct Case {
    /// The groups, the batch, and the input and output channels of a group.
    extents: [u64; 4],
    field: u64,
    kernel: u64,
    stride: u64,
    input: ElementType,
    partials: ElementType,
    available_memory: f64,
}

impl Case {
    fn new(extents: [u64; 4], field: u64, kernel: u64, stride: u64) -> Self {
        Self { extents, field, kernel, stride, input: F16, partials: F32, available_memory: 0.6 }
    }

    fn axis(&self) -> ConvAxis {
        let Self { field, kernel, stride, .. } = *self;
        let (output, padding) = ((field - 1) / stride + 1, kernel as i64 / 2);
        ConvAxis { kernel, output, stride, padding, ..ConvAxis::pointwise(field) }
    }

    fn program(&self, op: &str) -> Value {
        let ([groups, batch, inputs, outputs], axis) = (self.extents, self.axis());
        let tensor = |first, second, extent| json!({"type": self.input.name(), "shape": [first, second, extent, extent], "mapping": "auto"});
        let mut step = match op {
            "conv" => json!({"out": "y", "x": "x", "weights": "w"}),
            "conv_grad" => json!({"out": "x", "grad": "y", "weights": "w"}),
            _ => json!({"out": "w", "grad": "y", "x": "x"}),
        };
        let keys = json!({
            "op": op, "groups": groups, "stride": [axis.stride, axis.stride], "padding": [axis.padding, axis.padding],
            "partials": self.partials.name(), "available_memory": self.available_memory,
        });
        step.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        let tensors = json!({
            "x": tensor(batch, groups * inputs, axis.input),
            "w": tensor(groups * outputs, inputs, axis.kernel),
            "y": tensor(batch, groups * outputs, axis.output),
        });
        json!({"tensors": tensors, "program": [step]})
    }

    fn plan(&self) -> MatMulPlan {
        let spatial = Some(([ConvAxis::pointwise(1), self.axis(), self.axis()], Pass::Activations));
        planned(Target::default(), self.extents, spatial, (self.input, self.partials), self.available_memory)
    }

    fn timed(&self, op: &str) -> Value {
        summary(&self.program(op), &["--timing-only", "--allow-oversize"])
    }

    fn explained(&self, op: &str) -> String {
        let arguments = ["explain", "p.json", op, "--allow-oversize"];
        Folder::new().write_program("p.json", &self.program(op)).ipusim(&arguments).stdout
    }

    /// Into how many parts `explain` says that each axis is cut.
    fn split_over_tiles(&self, op: &str) -> String {
        let text = self.explained(op);
        text.split_once("Over tiles:").unwrap().1.split_once('=').unwrap().0.to_owned()
    }

    /// The same with one of its extents made larger, or past those its field.
    fn grown(mut self, axis: usize, growth: f64) -> Self {
        let extent = self.extents.get_mut(axis).unwrap_or(&mut self.field);
        *extent = (*extent as f64 * growth) as u64 + 1;
        self
    }
}

#[test]
fn each_kind_of_layer_gets_its_transform_and_vertex() {
    let depthwise = Case::new([128, 4, 1, 1], 56, 3, 1);
    let in_steps = Case { available_memory: 0.03, ..Case::new([1, 4, 512, 512], 14, 3, 1) };
    let cases = [
        (Case::new([1, 4, 64, 256], 56, 1, 1), "conv", ["ConvPartial1x1Out", "field 3136"]),
        (Case::new([1, 4, 64, 64], 56, 3, 1), "conv", ["ConvPartialnx1", "Transforms: none"]),
        (Case::new([1, 4, 4, 64], 224, 7, 2), "conv", ["ConvPartialnx1", "4 kernel rows share"]),
        (Case::new([1, 4, 512, 1024], 28, 1, 2), "conv", ["ConvPartial1x1Out", "the width is expanded"]),
        (Case::new([1, 4, 512, 1024], 28, 1, 2), "conv_grad", ["conv_grad/dilate", "field 196"]),
        (Case::new([1, 64, 64, 64], 3, 15, 1), "conv", ["A convolution", "kernel 3x3"]),
        (depthwise, "conv", ["ConvPartial1xNSLIC", "groups 128"]),
        (depthwise, "conv_weights_grad", ["ConvPartial", "kernel 56x56"]),
        (Case { input: F32, ..depthwise }, "conv", ["ConvPartialnx1", "groups are combined"]),
        (in_steps, "conv", ["steps along the", "of the peak of"]),
    ];
    for (case, op, features) in cases {
        let text = case.explained(op);
        assert!(
            features.iter().all(|feature| text.contains(feature)),
            "{case:?} lacks one of {features:?}:\n{text}"
        );
    }
}

#[test]
fn auto_tensors_need_no_copies_and_others_give_the_same_multiply() {
    let case = Case::new([1, 4, 64, 64], 56, 3, 1);
    let copies = |run: &Value| run["steps"].as_array().unwrap().iter().filter(|step| is_copy(step)).count();
    let mut linear = case.program("conv");
    ["x", "w", "y"].iter().for_each(|name| linear["tensors"][name]["mapping"] = "linear".into());
    let (auto, linear) = (case.timed("conv"), summary(&linear, &["--timing-only"]));
    assert_eq!(copies(&auto), 0);
    assert!(copies(&linear) > 0 && total_cycles(&linear) > total_cycles(&auto));
    let multiply =
        |run: &Value| run["steps"].as_array().unwrap().iter().map(|step| step["flops"].as_u64()).max();
    assert_eq!([multiply(&auto), multiply(&linear)], [Some(Some(2 * 4 * 64 * 64 * 56 * 56 * 9)); 2]);
}

#[test]
fn the_builder_convolves_and_transposes() -> ipusim::Result<()> {
    let mut graph = Graph::new(ipusim::Target::default());
    let mut tensor = |name, shape: &[usize]| graph.add_tensor(name, F32, shape, Mapping::Auto);
    let (x, w, y) = (tensor("x", &[1, 1, 5])?, tensor("w", &[1, 1, 2])?, tensor("y", &[1, 1, 3])?);
    let bias = tensor("bias", &[1])?;
    for (name, value) in [("x", 1.0), ("w", 2.0), ("bias", 0.5)] {
        graph.init(name, Init::Constant(value))?;
    }
    let plan = PlanOptions::default().available_memory(0.3);
    let options = Convolution { stride: vec![2], padding: vec![(1, 0)], plan, ..Convolution::default() };
    graph.conv(&y, &x, &w, Some(&bias), options.clone())?;
    graph.conv_transpose(&x, &y, &w, None, options)?;
    ["x", "y"].into_iter().try_for_each(|name| graph.output(name))?;
    let run = graph.run(&RunOptions::default())?;
    assert_eq!(run.output("y").unwrap().to_f64(), [2.5, 4.5, 4.5]);
    assert_eq!(run.output("x").unwrap().to_f64(), [5.0, 9.0, 9.0, 9.0, 9.0]);
    Ok(())
}

/// Whether a step of the summary only brings a tensor to or from the plan's layout.
fn is_copy(step: &Value) -> bool {
    let name = step["name"].as_str().unwrap();
    ["/rearrange", "/zero", "/expand", "/copy"].iter().any(|label| name.ends_with(label))
}

/// Kernels that slide, over extents that are even in their logarithms.
fn case() -> impl Strategy<Value = Case> {
    let extent = |least: f64, most: f64| (least..most).prop_map(|power| power.exp2() as u64);
    let dense =
        (extent(0.0, 4.0), extent(0.0, 9.0), extent(0.0, 9.0)).prop_map(|(batch, k, n)| [1, batch, k, n]);
    let grouped = (extent(1.0, 9.0), extent(0.0, 4.0), extent(0.0, 2.0))
        .prop_map(|(groups, batch, k)| [groups, batch, k, k]);
    let window = (extent(3.0, 7.0), select(&[3, 3, 5, 7][..]), select(&[1, 1, 2][..]));
    let types = select(&[(F16, F16), (F16, F32), (F32, F32)][..]);
    let case = (prop_oneof![3 => dense, 1 => grouped], window, types, select(&[0.6, 0.1][..]));
    case.prop_map(|(extents, (field, kernel, stride), (input, partials), available_memory)| Case {
        extents,
        field,
        kernel,
        stride,
        input,
        partials,
        available_memory,
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn more_work_is_never_much_faster(less in case(), axis in 0..5_usize, growth in 1.0..1.5_f64) {
        let [less, more] = [less, less.grown(axis, growth)].map(|case| total_cycles(&case.timed("conv")) as f64);
        prop_assert!(less < 1.2 * more, "{} against {}", less, more);
    }

    /// As in poplin, the choice only estimates the transposes, so it can miss a plan that needs none.
    #[test]
    fn a_larger_gradient_is_much_faster_only_under_another_plan(
        less in case(),
        op in select(&["conv_grad", "conv_weights_grad"][..]),
        (axis, growth) in (0..5_usize, 1.0..1.5_f64),
    ) {
        let cases = [less, less.grown(axis, growth)];
        let [less, more] = cases.map(|case| total_cycles(&case.timed(op)) as f64);
        prop_assert!(less < 1.6 * more, "{} against {}", less, more);
        if less >= 1.2 * more {
            let [before, after] = cases.map(|case| case.split_over_tiles(op));
            prop_assert_ne!(before, after);
        }
    }

    /// The estimate takes every piece to be even, every halo to be whole words, and every flight to be the longest.
    #[test]
    fn the_planner_expects_what_the_compiler_charges(case in case()) {
        let run = case.timed("conv");
        let steps = run["steps"].as_array().unwrap().iter().filter(|step| !is_copy(step));
        let (expected, charged) = (case.plan().cycles as f64, steps.map(|step| step["cycles"].as_f64().unwrap()).sum::<f64>());
        prop_assert!((expected - charged).abs() < 0.05 * charged + 250.0, "{} against {}", expected, charged);
    }
}
