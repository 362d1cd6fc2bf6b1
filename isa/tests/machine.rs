//! Targets, the pipeline's rules and the fabric.

use ipusim_isa::{Class, Cost, Crossing, Evidence, Listing, Parameter, Pipeline, Target};
use serde_json::json;

fn cycles(target: &Target, listing: &str) -> u64 {
    let mut pipeline = Pipeline::new(target);
    Listing::parse(listing).unwrap().run(&mut pipeline);
    pipeline.cycles().total()
}

#[test]
fn a_printed_target_loads_back_and_every_figure_has_a_source() {
    for name in Target::names() {
        let target = Target::builtin(name).unwrap();
        assert_eq!(Target::from_json(&target.to_json()).unwrap(), target);
        let slots = Class::ALL.iter().map(|&class| target.slots(class));
        for setting in Parameter::ALL.iter().map(|&parameter| target.setting(parameter)).chain(slots) {
            assert!(!setting.source.is_empty(), "{name}: {setting:?}");
        }
    }
}

#[test]
fn a_users_figure_is_inferred_unless_it_says_otherwise() {
    let target = Target::from_json(&json!({
        "base": "gc2", "clock_hz": 1.3e9, "sync_cycles": {"value": 99, "evidence": "measured"}, "slots": {"fdiv": 2},
    }))
    .unwrap();
    assert_eq!((target.tiles(), target.clock_hz()), (1216, 1_300_000_000));
    assert_eq!(target.sync(), Cost::new(99, Evidence::Measured));
    assert_eq!(
        (target.slots(Class::FDiv).value, target.slots(Class::FDiv).evidence),
        (2, Evidence::Inferred)
    );
}

#[test]
fn a_bad_field_is_named() {
    for (fields, key, help) in [
        (json!({"tile": 4}), "tile", "`tiles`"),
        (json!({"tiles": 0}), "tiles", "1 to 65536"),
        (json!({"tiles": 1e30}), "tiles", "1 to 65536"),
        (json!({"workers": 2.5}), "workers", "whole number"),
        (json!({"data_path_bits": 96}), "data_path_bits", "128"),
        (json!({"base": "gc20"}), "base", "`gc200`"),
        (json!({"slots": {"fdvi": 2}}), "slots.fdvi", "`slots.fdiv`"),
        (json!({"tiles": {"value": 4, "evidence": "sure"}}), "tiles.evidence", "measured"),
    ] {
        let error = Target::from_json(&fields).unwrap_err();
        assert!(
            error.key.as_deref() == Some(key) && error.help.as_ref().unwrap().contains(help),
            "{error:?}"
        );
    }
}

#[test]
fn each_rule_of_the_pipeline_holds() {
    let target = Target::default();
    let (slot, divide) = (target.rotation(), target.slots(Class::FDiv).value);
    for (listing, slots) in [
        ("load; fadd", 2),
        ("load | fadd # together", 1),
        ("2 * fdiv | store", 2 * divide),
        ("rpt 10 { load; store }", 1 + 20),
        ("loop 10 { load; store }", 1 + 30),
        ("loop 3 {\n rpt 10 { load }\n}", 1 + 3 * (1 + 10 + 1)),
        ("split 60 { load }", 1 + 10),
        ("split 61 { load }", 1 + 11),
        ("split 6 { fpow }", 1 + target.slots(Class::FPow).value + 1),
    ] {
        assert_eq!(cycles(&target, listing), slots * slot, "{listing}");
    }
    assert_eq!(
        cycles(&target, "loop 2 { 5 * sup_alu }"),
        1 + 2 * (5 + target.slots(Class::SupervisorBranch).value)
    );
    assert_eq!(cycles(&target, "loop 9999999999999 { loop 9999999999999 { alu } }"), u64::MAX);
}

#[test]
fn the_tile_issues_at_most_one_bundle_a_cycle() {
    let of = |workers: u64| {
        cycles(&Target::from_json(&json!({"workers": workers})).unwrap(), "split 1200 { load }")
    };
    assert_eq!([of(1), of(3), of(6), of(12)], [7206, 2406, 1206, 1212]);
}

#[test]
fn a_bad_listing_is_named_by_its_line() {
    for (listing, line, words) in [
        ("load\nlaod", 2, "did you mean `load`?"),
        ("load | store", 1, "cannot issue together"),
        ("alu\nrpt 4 {\n fpow\n}", 2, "`rpt` cannot hold"),
        ("alu\nloop 4 {\n alu", 2, "never ends"),
        ("alu }", 1, "closes nothing"),
        ("rpt -1 { alu }", 1, "not a count"),
        ("split 2 {\nsplit 2 { alu } }", 2, "already split"),
        ("# nothing", 1, "no instructions"),
        (&"loop 2 {".repeat(100_000), 1, "nest"),
    ] {
        let error = Listing::parse(listing).unwrap_err();
        assert!(error.line == line && format!("{error:?}").contains(words), "{error:?}");
    }
}

#[test]
fn gc2s_latencies_span_the_measured_ones() {
    let target = Target::builtin("gc2").unwrap();
    let from_first = |keep: &dyn Fn(u32) -> bool| {
        (1..target.tiles()).filter(|&to| keep(to)).map(|to| target.latency(0, to)).max()
    };
    assert_eq!(target.latency(0, 1), 59);
    assert_eq!(from_first(&|to| target.position(to).0 == 0), Some(95));
    assert!(from_first(&|_| true).unwrap().abs_diff(157) <= 2);
}

#[test]
fn a_borrowed_lane_halves_the_payload() {
    let target = Target::from_json(&json!({"tiles": 3})).unwrap();
    assert_eq!([0, 1, 2].map(|tile| target.partner(tile)), [Some(1), Some(0), None]);
    assert_eq!([false, true].map(|paired| target.exchange(60, 1000, paired).total()), [1060, 560]);
}

/// A cycle is a nanosecond, in which one link moves a byte.
fn slow_links() -> Target {
    let fields = json!({
        "clock_hz": 1e9, "link_latency_ns": 500, "link_hop_ns": 100, "link_bytes_per_second": 1e9,
        "ipus_per_rack": 16, "gateway_latency_ns": 2000, "gateway_bytes_per_second": 1e9,
    });
    Target::from_json(&fields).unwrap()
}

#[test]
fn a_ring_uses_the_ladders_links_both_ways() {
    let pass = |replicas, ipus| slow_links().ring_pass(replicas, ipus, 9600).total();
    assert_eq!(pass(1, 1), 0);
    assert_eq!(pass(2, 1), 500 + 4800 / 6, "a rung has six links");
    assert_eq!(pass(4, 1), 3 * (500 + 2400 / 2 / 2), "half goes each way, on a rail's two links");
    assert_eq!(pass(3, 1), 2 * (600 + 3200 / 2 / 2), "the ring passes through an idle IPU");
    assert_eq!(pass(2, 4), 600 + 2 * 4800 / 2, "two rings share each rail");
    assert_eq!(pass(3, 4), 2 * (800 + 2 * 3200 / 2), "an open ladder is crossed out and back");
    assert_eq!(pass(4, 4), 3 * (600 + 2 * 2400 / 2 / 2), "a full rack is closed");
    assert_eq!(pass(12, 4), pass(4, 4) + 2 * (2000 + 4 * 800), "four IPUs share a gateway");
}

#[test]
fn a_copy_between_ipus_takes_as_long_as_its_busiest_link_or_tile() {
    let target = slow_links();
    let copy = |ipus, pairs: &[(u32, u32)], tile_bytes| {
        let crossings = Vec::from_iter(pairs.iter().map(|&(from, to)| Crossing { from, to, bytes: 6000 }));
        target.link_exchange(target.link_load(ipus, &crossings), tile_bytes).total()
    };
    assert_eq!(copy(2, &[(0, 1), (1, 0)], 0), 500 + 1000);
    assert_eq!(copy(4, &[(0, 1), (1, 2), (2, 3), (3, 0), (1, 0)], 0), 500 + 3000);
    assert_eq!(copy(8, &[(0, 3), (1, 2)], 0), 700 + 6000);
    assert_eq!(copy(2, &[(0, 1)], 6000), 500 + 1500, "a tile sends four bytes a cycle");
}
