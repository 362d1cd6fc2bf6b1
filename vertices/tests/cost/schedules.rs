//! What a run pays for a library vertex, and which one it gets.

use std::sync::Arc;

use ipusim_vertices::cost::{ConvMethod, ConvVertex, Regions, UserVertex, Work, amp_shape, explain, price};
use ipusim_vertices::formula::{Binary, Op, Reduction};
use isa::ElementType::{F16, F32};
use isa::{Listing, Target};

use crate::{binary, cycles, map, unary};

/// A row's cycles, less the counter's own where it includes them.
fn measured(id: &str) -> u64 {
    let mut reader = csv::Reader::from_reader(&include_bytes!("../../../tests/data/measurements.csv")[..]);
    let row = reader.records().map(Result::unwrap).find(|row| &row[0] == id).unwrap();
    row[4].parse::<u64>().unwrap() - if row[3].contains("includes the 45 cycles") { 45 } else { 0 }
}

fn first_line(work: &Work, regions: Regions) -> String {
    explain(&Target::default(), work, &[regions]).lines().next().unwrap().to_owned()
}

#[test]
fn add_scaled_add_and_copy_are_within_a_slot_of_silicon() {
    let (add, axpy) = (map(binary(Binary::Add, F32, false)), Work::ScaledAdd { x: F32, y: F32, scale: F32 });
    let mut cases = vec![("add_f32_10".to_owned(), &add, 10), ("add_f32_1024_t4".to_owned(), &add, 1024)];
    cases.extend([64, 128, 256, 512].map(|len| (format!("scaled_add_{len}"), &axpy, len)));
    cases.push(("copy_8k".to_owned(), &Work::Copy(F32), 2048));
    for (id, work, len) in cases {
        let predicted = cycles(work, Regions::contiguous(len));
        assert!(predicted.abs_diff(measured(&id)) <= 6, "{id}: {predicted}");
    }
}

fn multiply(
    method: ConvMethod,
    input: isa::ElementType,
    partials: isa::ElementType,
    extents: [u64; 4],
) -> Work {
    Work::ConvPartial { vertex: ConvVertex { method, input, partials, wide_weight_loads: false }, extents }
}

/// The expected cycles are the vendor's formulas, worked by hand.
#[test]
fn poplins_other_vertices_cost_what_the_vendor_says() {
    let of = |method, input, partials, extents| {
        cycles(&multiply(method, input, partials, extents), Regions::default())
    };
    let (first_pass, later_pass) = (6 * (43 + 2 * 10 + 4 * 7) + 14, 6 * (41 + 4 * 7) + 14);
    assert_eq!(of(ConvMethod::NarrowAmp, F16, F16, [1, 60, 32, 8]), 89 + 2 * 57 + first_pass + later_pass);
    let (clearing, worker) = (6 * (5 + 5), 16 + 16 + 19 + 10 * (14 + 64 / 2));
    assert_eq!(of(ConvMethod::Hmac, F32, F32, [1, 60, 64, 1]), 115 + 23 + 15 + 10 + 6 * worker + clearing);

    let launch = Target::default().value(isa::Parameter::WorkerLaunchCycles);
    let sum =
        |outputs| cycles(&Work::ReduceAdd { partials: F32, output: F32 }, Regions::repeated(5, outputs));
    assert_eq!(sum(240), launch + 6 * (20 + 10 * (2 * 5 + 6)));
    assert_eq!(sum(2400), launch + 6 * (32 + 100 * (3 * 5 + 7)));
}

#[test]
fn the_amp_vertex_is_within_six_percent_of_silicon() {
    for m in (4..12).map(|power| 1 << power) {
        let work = multiply(ConvMethod::Amp, F16, F16, [1, m, 16, 16]);
        let (predicted, measured) = (cycles(&work, Regions::default()), measured(&format!("amp_f16_{m}")));
        assert!(predicted.abs_diff(measured) * 100 <= measured * 6, "{m}: {predicted}");
    }
}

#[test]
fn long_products_reach_the_published_peaks() {
    for (name, peaks) in [("gc200", [64, 32, 16]), ("gc2", [32, 32, 8])] {
        let target = Target::builtin(name).unwrap();
        for ((input, partials), peak) in [(F16, F16), (F16, F32), (F32, F32)].into_iter().zip(peaks) {
            assert_eq!(amp_shape(&target, input, partials).unwrap().macs_per_cycle, peak);
            let work = multiply(ConvMethod::Amp, input, partials, [2, 60_000, 1024, 64]);
            let price = price(&target, &work, &[]);
            let share = price.flops as f64 / (2 * peak * price.cycles.total()) as f64;
            assert!((0.99..1.0).contains(&share), "{name} {input} {partials}: {share}");
        }
    }
}

#[test]
fn the_vertex_follows_the_regions() {
    let (add, scale) = (map(binary(Binary::Add, F32, false)), map(binary(Binary::Multiply, F32, true)));
    let cast = map(unary(Op::Cast(0), F32, F16));
    let sum = Work::Reduce { kind: Reduction::Sum, input: F32, output: F32 };
    for (work, regions, expected) in [
        (&add, Regions::contiguous(600), "1 x BinaryOp<add, f32> (1D)"),
        (&add, Regions::repeated(300, 2), "6 x BinaryOp<add, f32> (2D)"),
        (&add, Regions::repeated(8, 2), "2 x BinaryOp<add, f32> (2D)"),
        (&scale, Regions::repeated(10, 60), "6 x BroadcastScalar<multiply, f32> (2D)"),
        (&cast, Regions::contiguous(12), "1 x Cast<f32, f16> (single-worker)"),
        (&cast, Regions::contiguous(13), "1 x Cast<f32, f16> (1D)"),
        (&Work::Fill(F32), Regions::contiguous(600), "6 x Fill<f32> (2D)"),
        (&sum, Regions::contiguous(40), "1 x Reduce<sum, f32, f32> (continuous)"),
        (&sum, Regions::contiguous(4000), "7 x Reduce<sum, f32, f32> (two-stage)"),
    ] {
        assert_eq!(first_line(work, regions), format!("Vertices:  {expected}"));
    }
}

#[test]
fn a_users_vertices_share_the_workers_unless_they_take_the_tile() {
    let kernel = |text| UserVertex::Kernel(Arc::new(Listing::parse(text).unwrap()));
    let launch = cycles(&Work::User(vec![UserVertex::Cycles(0)]), Regions::default());
    let of = |vertex, count| cycles(&Work::User(vec![vertex; count]), Regions::default()) - launch;
    assert_eq!(of(UserVertex::Cycles(100), 3), 300);
    assert_eq!(of(UserVertex::WorkerCycles(100), 6), 600);
    assert_eq!(of(UserVertex::WorkerCycles(100), 7), 1200);
    assert_eq!(of(kernel("rpt 99 { load | fadd }"), 6), 600);
    assert_eq!(of(kernel("split 594 { load | fadd }"), 2), 1200);
}

#[test]
fn an_explanation_shows_the_loop_and_its_bound() {
    let text =
        explain(&Target::default(), &map(binary(Binary::Divide, F32, false)), &[Regions::contiguous(1200)]);
    let expected = "\
Vertices:  1 x BinaryOp<divide, f32> (1D)
Data:      1200 elements in 1 region
Workers:   6 of 6; a slot is 6 cycles
Cycles:    6267 (93 measured, 6174 vendor)

Schedule                      slots      trips       cycles  share  evidence
launch                            -          1           93     1%  measured
set-up                           29          1          174     3%  vendor
loop                             10        100         6000    96%  vendor
    2 * load                      2
    2 * fdiv                      6
    alu                           1
    store                         1

Bound by:  the aux pipe, busy for 6 of the loop's 10 slots, 6 of them in `fdiv`
";
    assert_eq!(text, expected);
}

#[test]
fn long_runs_beside_single_elements_do_not_leave_those_to_one_worker() {
    let cost = |regions: &[Regions]| price(&Target::default(), &Work::Copy(F16), regions).cycles.total();
    let (run, singles) = (Regions::contiguous(6000), Regions::repeated(1, 600));
    assert!(cost(&[run, singles]) <= cost(&[run]) + cost(&[singles]));
}
