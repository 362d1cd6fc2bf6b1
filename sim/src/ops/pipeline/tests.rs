//! Pipelines on graphs that are built by hand.

use backend::error::{ErrorKind, Result};
use backend::program::{Init, Requirement};
use backend::tensor::{Index, Tensor};
use isa::ElementType::{F16, F32, U32};
use serde_json::Value;
use traces::profile::Phase;

use super::{Lane, Part};
use crate::graph::{Graph, Mapping};
use crate::ops::{Collective, Expr};
use crate::run::{Run, RunOptions};
use crate::target::Target;

const WIDTH: usize = 512;

fn graph(ipus: u32) -> Graph {
    let mut target = Target::default();
    target.set("tiles", 16).unwrap();
    let mut graph = Graph::new(target);
    graph.set_ipus(ipus).unwrap();
    graph
}

fn tensor(graph: &mut Graph, ipu: u32, name: &str, shape: &[usize]) -> Tensor {
    graph.on_ipu(ipu, |graph| graph.add_tensor(name, F32, shape, Mapping::Linear)).unwrap()
}

fn part(
    graph: &mut Graph,
    label: &str,
    (lane, first_round): (Lane, Option<u64>),
    build: impl FnOnce(&mut Graph) -> Result<()>,
) -> Part {
    let nodes = graph.on_ipu(lane.ipu().unwrap_or(0), |graph| graph.capture(|graph| graph.op(label, build)));
    Part { label: label.to_owned(), lane, first_round, nodes: nodes.unwrap() }
}

/// Copies between a tensor and the next row of a ring.
fn ring(graph: &mut Graph, name: &str, rows: &Tensor, row: &Tensor, stores: bool) -> Result<()> {
    let counter = graph.add_tensor(name, U32, &[], Mapping::Tile(0))?;
    let entry = rows.index(&[Index::Dynamic { index: counter.clone(), offset: 0 }])?;
    if stores {
        graph.copy(&entry, row)?
    } else {
        graph.copy(row, &entry)?
    }
    graph.increment_mod(&counter, None, 1.0, rows.shape()[0] as f64)
}

/// Stage 0 doubles a row, stage 1 adds 1 on another IPU, and stage 2 multiplies by the row, which it stashed.
fn there_and_back(micro_batches: u64, rows: usize) -> Result<Graph> {
    let mut graph = graph(2);
    let [input, output] =
        ["in", "out"].map(|name| graph.add_tensor(name, F32, &[rows, WIDTH], Mapping::Host).unwrap());
    let [x, y, back, restored, result] =
        ["x", "y", "back", "restored", "result"].map(|name| tensor(&mut graph, 0, name, &[WIDTH]));
    let [arrived, z] = ["arrived", "z"].map(|name| tensor(&mut graph, 1, name, &[WIDTH]));
    let stash = graph.add_tensor("stash", F32, &[3, WIDTH], Mapping::Grid(vec![1, 16]))?;
    graph.init("in", Init::Iota { start: 0.0, step: 1.0 })?;
    graph.output("out")?;

    let on = |ipu, round| (Lane::Compute(ipu), Some(round));
    let load = part(&mut graph, "load", on(0, 0), |graph| ring(graph, "loaded", &input, &x, false));
    let first = part(&mut graph, "first", on(0, 0), |graph| {
        ring(graph, "stashed", &stash, &x, true)?;
        graph.map(&y, Expr::from(&x) * 2.0)
    });
    let second = part(&mut graph, "second", on(1, 1), |graph| graph.map(&z, Expr::from(&arrived) + 1.0));
    let third = part(&mut graph, "third", on(0, 2), |graph| {
        ring(graph, "unstashed", &stash, &restored, false)?;
        graph.map(&result, Expr::from(&back) * Expr::from(&restored))
    });
    let store = part(&mut graph, "store", on(0, 2), |graph| ring(graph, "stored", &output, &result, true));
    let links = part(&mut graph, "links", (Lane::Links, None), |graph| {
        graph.copy_between_ipus(&[(arrived, y), (back, z)])
    });
    graph.pipeline(micro_batches, vec![vec![load], vec![first, second, third], vec![store], vec![links]])?;
    Ok(graph)
}

fn timed(graph: &Graph) -> Run {
    let mut options = RunOptions::default();
    options.engine.timing_only = true;
    graph.run(&options).unwrap()
}

/// The sum of a figure over the steps under a label.
fn total(summary: &Value, label: &str, figure: &str) -> u64 {
    let steps = summary["steps"].as_array().unwrap().iter();
    steps
        .filter(|step| step["name"].as_str().unwrap().starts_with(label))
        .map(|step| step[figure].as_u64().unwrap())
        .sum()
}

#[test]
fn values_go_through_stages_links_and_a_stash() {
    for rows in [1, 2, 3, 8] {
        let graph = there_and_back(rows as u64, rows).unwrap();
        let run = graph.run(&RunOptions::default()).unwrap();
        let expected = (0..rows * WIDTH).map(|x| f64::from((2.0 * x as f32 + 1.0) * x as f32));
        assert_eq!(run.output("out").unwrap().to_f64(), Vec::from_iter(expected), "{rows} micro-batches");
        assert_eq!(run.total_cycles(), timed(&graph).total_cycles());
    }
}

#[test]
fn time_is_the_sum_over_the_rounds() {
    // A lone micro-batch leaves every part alone in its phase, so that run says what each part takes.
    let lone = timed(&there_and_back(1, 4).unwrap()).summary_json();
    let [load, first, second, third, store, links] = ["load", "first", "second", "third", "store", "links"]
        .map(|label| total(&lone, label, "critical_cycles"));
    for micro_batches in [2, 3, 4, 50] {
        let during = |round: u64, first: u64, cycles: u64| {
            if (first..first + micro_batches).contains(&round) { cycles } else { 0 }
        };
        let round = |round: u64| {
            let stages = (during(round, 0, first) + during(round, 2, third)).max(during(round, 1, second));
            during(round, 0, load) + stages + during(round, 2, store) + links / 3
        };
        let run = timed(&there_and_back(micro_batches, 4).unwrap());
        let summary = run.summary_json();
        assert_eq!(run.total_cycles(), (0..micro_batches + 2).map(round).sum::<u64>());
        assert_eq!(total(&summary, "", "critical_cycles"), run.total_cycles());
        assert_eq!(run.timing.evidence.total(), run.total_cycles());
        assert_eq!(total(&summary, "second", "count"), micro_batches);
        assert_eq!(summary["ipus"][1]["busy_cycles"], second * micro_batches);
        let latency = |first: u64| (first..first + 3).map(round).sum::<u64>() - links / 3;
        assert_eq!(run.timing.latency, (0..micro_batches).map(latency).max());
    }
}

#[test]
fn neither_memory_nor_the_hosts_time_grows_with_the_micro_batches() {
    const MANY: u64 = 1 << 40;
    let [few, more, many] = [4, 5, MANY].map(|count| timed(&there_and_back(count, 4).unwrap()));
    assert_eq!(
        many.total_cycles(),
        few.total_cycles() + (MANY - 4) * (more.total_cycles() - few.total_cycles())
    );
    assert_eq!(many.max_tile_bytes(), few.max_tile_bytes());
}

#[test]
fn a_count_is_checked_without_running_the_rounds() {
    const MANY: u64 = 1 << 31;
    let counting = |micro_batches: u64, wanted: u64| {
        let mut graph = graph(2);
        let count = graph.add_record("count", U32, &[]).unwrap();
        let counter = part(&mut graph, "count", (Lane::Compute(1), Some(3)), |graph| {
            graph.uncounted(|graph| graph.map(&count, Expr::from(&count) + 1.0))
        });
        graph.pipeline(micro_batches, vec![vec![counter]]).unwrap();
        graph
            .require(Requirement {
                allowed: wanted as i64..=wanted as i64,
                ..Requirement::rows(&count, &count.flatten())
            })
            .unwrap();
        let mut options = RunOptions::default();
        options.engine.timing_only = true;
        graph.run(&options).map(drop).map_err(|error| error.kind())
    };
    assert_eq!((counting(MANY, MANY), counting(5, 8)), (Ok(()), Err(ErrorKind::Fault)));
}

/// Each IPU has a tensor of so many elements, and adds 1 to it.
fn side_by_side(elements: &[usize]) -> Graph {
    let mut graph = graph(elements.len() as u32);
    let parts = (0..).zip(elements).map(|(ipu, &len)| {
        let x = tensor(&mut graph, ipu, &format!("x{ipu}"), &[len]);
        part(&mut graph, "add", (Lane::Compute(ipu), None), |graph| graph.map(&x, Expr::from(&x) + 1.0))
    });
    let parts = parts.collect();
    graph.pipeline(1, vec![parts]).unwrap();
    graph
}

#[test]
fn each_ipu_has_its_own_memory_and_time() {
    let sizes = [1_600_000, 2_000_000, 16];
    let run = timed(&side_by_side(&sizes));
    let (summary, alone) = (run.summary_json(), sizes.map(|len| timed(&side_by_side(&[len]))));
    for (ipu, alone) in alone.iter().enumerate() {
        assert_eq!(summary["ipus"][ipu]["max_tile_bytes"], alone.max_tile_bytes());
        assert_eq!(summary["ipus"][ipu]["busy_cycles"], alone.total_cycles());
    }
    assert_eq!(
        (run.total_cycles(), run.max_tile_bytes()),
        (alone[1].total_cycles(), alone[1].max_tile_bytes())
    );
    assert_eq!(summary["memory"]["fullest"]["ipu"], 1);
    assert!(run.to_string().contains("tile 0 of IPU 1"), "{run}");
    assert_eq!(alone[0].summary_json().get("ipus"), None);

    let error = side_by_side(&[16, 16, 3_000_000]).run(&RunOptions::default()).unwrap_err();
    assert!(error.message().contains("tile 0 of IPU 2 needs"), "{error}");
}

#[test]
fn each_ipu_reduces_with_its_counterparts_beside_the_others() {
    let mut graph = graph(4);
    graph.set_replicas(3).unwrap();
    let update = |graph: &mut Graph, ipu: u32| {
        let name = format!("w{ipu}");
        let w = tensor(graph, ipu, &name, &[WIDTH]);
        part(graph, &name, (Lane::Compute(ipu), None), |graph| {
            let add =
                graph.function(|graph| graph.map(&w, Expr::from(&w) + Expr::replica_index().cast(F32)))?;
            graph.at_first_use(&w, |graph| graph.map(&w, f64::from(ipu)))?;
            graph.call(&add)?;
            graph.all_reduce(&w, Collective::Sum)?;
            graph.output(&name)
        })
    };
    let step = |graph: &mut Graph| {
        let parts = (0..4).map(|ipu| update(graph, ipu)).collect();
        graph.pipeline(1, vec![parts])
    };
    graph.repeat(2, step).unwrap();

    let run = graph.run(&RunOptions::default()).unwrap();
    // A step makes 3w + (0 + 1 + 2) of w, which starts as the IPU's number.
    assert_eq!(Vec::from_iter(run.outputs().map(|(_, w)| w.to_f64()[0])), [12.0, 21.0, 30.0, 39.0]);
    let all_reduce = 2 * graph.target.ring_pass(3, 4, 4 * WIDTH as u64).total();
    assert_eq!(run.timing.phases[Phase::Link], 2 * all_reduce);
    assert_eq!(run.timing.latency, None);
}

#[test]
fn advice_counts_only_what_the_run_waits_for() {
    let advice = |other_ipus_trips: u64| {
        let mut graph = graph(2);
        let x = tensor(&mut graph, 0, "x", &[40_000]);
        let y = graph.add_tensor("y", F32, &[40_000], Mapping::Tile(3)).unwrap();
        let fetching = part(&mut graph, "fetch", (Lane::Compute(0), Some(0)), |graph| graph.copy(&x, &y));
        let idling = part(&mut graph, "idle", (Lane::Compute(1), Some(0)), |graph| {
            graph.repeat(other_ipus_trips, |_| Ok(()))
        });
        graph.pipeline(10, vec![vec![fetching, idling]]).unwrap();
        Vec::from_iter(timed(&graph).advice.into_iter().map(|advice| advice.code))
    };
    assert_eq!((advice(1), advice(10_000)), (vec!["imbalance".to_owned()], Vec::new()));
}

#[test]
fn only_what_passes_between_parts_is_live_throughout() {
    const BYTES: u64 = 100_000;
    let peak = |hands_over: bool| {
        let mut graph = graph(1);
        let [a, b] = ["a", "b"]
            .map(|name| graph.temporary(name, F32, &[BYTES as usize / 4], Mapping::Tile(0)).unwrap());
        let sum = tensor(&mut graph, 0, "sum", &[]);
        graph.output("sum").unwrap();
        let parts = [(&a, &a, 0), (&b, if hands_over { &a } else { &b }, 1)].map(|(written, read, round)| {
            part(&mut graph, "part", (Lane::Compute(0), Some(round)), |graph| {
                graph.map(written, 1.0)?;
                graph.copy(&sum, &read.index(&[0.into()])?)
            })
        });
        graph.pipeline(4, vec![parts.into()]).unwrap();
        timed(&graph).max_tile_bytes()
    };
    assert_eq!(peak(true) - peak(false), BYTES);
}

#[test]
fn outside_a_pipeline_ipus_take_turns() {
    let mut graph = graph(2);
    for ipu in 0..2 {
        graph.on_ipu(ipu, |graph| {
            let x = graph.add_tensor(&format!("x{ipu}"), F32, &[4096], Mapping::Tile(ipu)).unwrap();
            graph.map(&x, Expr::from(&x) + 1.0).unwrap();
        });
    }
    let run = timed(&graph);
    assert_eq!(run.total_cycles(), 2 * run.timing.ipus[1].busy_cycles);
}

#[test]
fn a_step_cannot_use_another_ipus_tensor() {
    let mut graph = graph(2);
    let (x, y) = (tensor(&mut graph, 0, "x", &[4]), tensor(&mut graph, 1, "y", &[4]));
    graph.uncounted(|graph| graph.copy(&x, &y)).unwrap();
    assert_eq!(timed(&graph).total_cycles(), 0);
    graph.copy(&x, &y).unwrap();
    let error = graph.run(&RunOptions::default()).unwrap_err();
    assert_eq!(error.message(), "internal error: `copy` runs on IPU 0, but uses `y`, which is on IPU 1");
}

#[test]
fn a_relay_passes_on_the_values_from_before_the_exchange() {
    let mut graph = graph(3);
    let [a, b, c] = [(0, "a"), (1, "b"), (2, "c")].map(|(ipu, name)| tensor(&mut graph, ipu, name, &[2]));
    let [half, copied] = [(2, "half"), (0, "copied")].map(|(ipu, name)| {
        graph.on_ipu(ipu, |graph| graph.add_tensor(name, F16, &[], Mapping::Auto)).unwrap()
    });
    for (name, value) in [("a", 1.0), ("b", 2.0), ("half", 3.0)] {
        graph.init(name, Init::Constant(value)).unwrap();
    }
    graph.copy_between_ipus(&[(b.clone(), a), (c, b), (copied, half)]).unwrap();
    ["b", "c", "copied"].into_iter().try_for_each(|name| graph.output(name)).unwrap();
    let run = graph.run(&RunOptions::default()).unwrap();
    assert_eq!(
        Vec::from_iter(run.outputs().flat_map(|(_, array)| array.to_f64())),
        [1.0, 1.0, 2.0, 2.0, 3.0]
    );
    let explained = run.explain(&graph, "copy_between_ipus").unwrap();
    assert!(
        explained.contains("to copy 18 B between IPUs") && explained.contains("rail_links = 2"),
        "{explained}"
    );
}

#[test]
fn io_tiles_hide_the_host_behind_compute() {
    const ROWS: usize = 40;
    let mut graph = graph(1);
    assert!([1, 3, 16].into_iter().all(|count| graph.set_io_tiles(count).is_err()));
    graph.set_io_tiles(4).unwrap();
    let input = graph.add_tensor("in", F32, &[ROWS, WIDTH], Mapping::Host).unwrap();
    let buffer = graph.temporary_on_io_tiles("buffer", F32, &[WIDTH]).unwrap();
    let x = graph.add_tensor("x", F32, &[WIDTH], Mapping::Auto).unwrap();
    let sum = tensor(&mut graph, 0, "sum", &[WIDTH]);
    graph.init("in", Init::Constant(1.0)).unwrap();
    graph.output("sum").unwrap();
    let load = part(&mut graph, "load", (Lane::Io(0), Some(0)), |graph| {
        ring(graph, "loaded", &input, &buffer, false)
    });
    let fetch = part(&mut graph, "fetch", (Lane::Compute(0), Some(0)), |graph| graph.copy(&x, &buffer));
    let work = part(&mut graph, "work", (Lane::Compute(0), Some(1)), |graph| {
        graph.repeat(200, |graph| graph.map(&sum, Expr::from(&sum) + Expr::from(&x)))
    });
    graph.pipeline(ROWS as u64, vec![vec![load, work], vec![fetch]]).unwrap();

    let run = graph.run(&RunOptions::default()).unwrap();
    assert_eq!(run.output("sum").unwrap().to_f64(), [200.0 * ROWS as f64; WIDTH]);
    assert_eq!(run.timing.phases[Phase::Host], graph.target.host_copy(4 * WIDTH as u64).total());
    let tiles = |tensor: &Tensor| {
        Vec::from_iter(graph.known_layout(tensor.var).unwrap().shares().iter().map(|share| share.tile))
    };
    assert_eq!(tiles(&buffer), [12, 13, 14, 15]);
    assert!(tiles(&x).iter().chain(&tiles(&sum)).all(|&tile| tile < 12));
    assert_eq!(run.profile.memory.per_tile_bytes.len(), 16);
}

#[test]
fn ipus_of_one_machine_share_its_host_link() {
    const BYTES: u64 = 4_000_000;
    let host_cycles = |replicas: u32, loads: &[u64]| {
        let mut graph = graph(loads.len() as u32);
        graph.set_replicas(replicas).unwrap();
        let parts = (0..).zip(loads).map(|(ipu, bytes)| {
            let shape = [*bytes as usize / 4];
            let host = graph.add_tensor(&format!("host{ipu}"), F32, &shape, Mapping::Host).unwrap();
            let x = tensor(&mut graph, ipu, &format!("x{ipu}"), &shape);
            part(&mut graph, "load", (Lane::Compute(ipu), None), |graph| graph.copy(&x, &host))
        });
        let parts = parts.collect();
        graph.pipeline(1, vec![parts]).unwrap();
        timed(&graph).timing.phases[Phase::Host]
    };
    // At 1.33 GHz: 9 us, and then 4 MB at 5.5 GB/s or 16 MB at 12.5 GB/s.
    let (alone, shared) = (11_970 + 967_273, 11_970 + 1_702_400);
    assert_eq!(
        [host_cycles(1, &[BYTES]), host_cycles(2, &[BYTES]), host_cycles(1, &[BYTES, 4, 4, 4])],
        [alone; 3]
    );
    assert_eq!(
        [host_cycles(64, &[BYTES]), host_cycles(2, &[BYTES; 2]), host_cycles(4, &[BYTES; 8])],
        [shared; 3]
    );
}
