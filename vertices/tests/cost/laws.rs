//! What holds of every family at every size.

use ipusim_vertices::cost::{Regions, Work, explain, price};
use ipusim_vertices::formula::{Binary, Op, Reduction, Unary};
use isa::ElementType::{self, F16, F32};
use isa::{Class, Target};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{binary, map, target_with, unary};

/// Each kind of work, and the widest type that it streams.
fn all_work() -> Vec<(Work, ElementType)> {
    let mut all = Vec::new();
    for &ty in ElementType::ALL {
        let mut push = |work| all.push((work, ty));
        for &op in Unary::ALL.iter().filter(|op| op.accepts(ty)) {
            push(map(unary(Op::Unary(op, 0), ty, if op.is_test() { ElementType::Bool } else { ty })));
        }
        for &op in Binary::ALL.iter().filter(|op| op.accepts(ty)) {
            push(map(binary(op, ty, false)));
            push(map(binary(op, ty, true)));
            let mut fused = binary(op, ty, false);
            fused.push(Op::Binary(Binary::Maximum, 2, 2), fused.result_type());
            push(map(fused));
        }
        ElementType::ALL.iter().for_each(|&to| push(map(unary(Op::Cast(0), ty, to))));
        Reduction::ALL.iter().for_each(|&kind| push(Work::Reduce { kind, input: ty, output: ty }));
        push(map(unary(Op::Clip(0, 0, 0), ty, ty)));
        push(Work::ScaledAdd { x: ty, y: ty, scale: ty });
        push(Work::AxPlusBy { x: ty, y: ty, scale: F32 });
        push(Work::Fill(ty));
        push(Work::Copy(ty));
        push(Work::Transpose(ty));
        push(Work::MultiSlice { ty, offsets: 12 });
        push(Work::MultiUpdateAdd { ty, offsets: 3 });
        push(Work::DynamicSlice { ty, slices: 3, update: false });
    }
    for ty in [F16, F32] {
        all.push((Work::NonLinearity(ipusim_vertices::cost::NonLinearity::GeluTanh, ty), ty));
    }
    all.push((Work::ScaledAdd { x: F16, y: F32, scale: F32 }, F32));
    all
}

fn regions() -> impl Strategy<Value = Vec<Regions>> {
    let count = prop_oneof![Just(1), 1..200_u64];
    let one = (prop_oneof![1..40_u64, 1..20_000_u64], count, any::<bool>());
    prop::collection::vec(
        one.prop_map(|(len, count, strided)| Regions { len, count, rows: 9, strided }),
        1..4,
    )
}

fn total(target: &Target, work: &Work, regions: &[Regions]) -> u64 {
    price(target, work, regions).cycles.total()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_beats_one_vector_a_cycle((work, ty) in select(all_work()), regions in regions(), workers in 1..13_u64) {
        let target = target_with("workers", workers);
        let vectors = Regions::elements(&regions) / target.vector_width(ty);
        prop_assert!(total(&target, &work, &regions) * workers >= vectors * target.rotation());
    }

    #[test]
    fn a_wider_path_or_a_quicker_instruction_is_never_slower(
        (work, _) in select(all_work()), regions in regions(), class in select(Class::ALL),
    ) {
        let base = Target::default();
        let sluggish = target_with(&format!("slots.{}", class.name()), base.slots(class).value + 2);
        let targets = [target_with("data_path_bits", 256), target_with("data_path_bits", 128), base, sluggish];
        prop_assert!(targets.map(|target| total(&target, &work, &regions)).is_sorted());
    }

    #[test]
    fn a_schedules_sections_add_up((work, _) in select(all_work()), regions in regions()) {
        let text = explain(&Target::default(), &work, &regions);
        let rows = text.lines().skip_while(|line| !line.starts_with("Schedule")).skip(1).take_while(|line| !line.is_empty());
        let sum: u64 = rows.filter(|row| !row.starts_with(' ')).map(|row| row[46..59].trim().parse::<u64>().unwrap()).sum();
        prop_assert_eq!(sum, total(&Target::default(), &work, &regions));
    }
}

#[test]
fn half_the_workers_take_about_twice_as_long() {
    let (full, half) = (Target::default(), target_with("workers", 3));
    let regions = [Regions::contiguous(600_000)];
    // One worker may own every row that an update hits.
    for (work, _) in all_work().iter().filter(|(work, _)| !matches!(work, Work::MultiUpdateAdd { .. })) {
        let ratio = total(&half, work, &regions) as f64 / total(&full, work, &regions) as f64;
        assert!((1.95..2.01).contains(&ratio), "{}: {ratio}", work.name());
    }
}

#[test]
fn empty_regions_are_free_and_endless_ones_saturate() {
    let target = Target::default();
    for (work, _) in all_work() {
        assert_eq!(total(&target, &work, &[Regions::repeated(0, 5), Regions::repeated(5, 0)]), 0);
        assert!(total(&target, &work, &[Regions::repeated(u64::MAX, u64::MAX); 2]) > 1 << 50);
    }
}
