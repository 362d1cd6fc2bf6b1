//! The examples' values against plain arithmetic, and the claims that their comments make.

use serde_json::Value;

use crate::support::{assert_close, example, repository, total_cycles, values};

fn run(name: &str, settings: &[&str]) -> Value {
    example(name, &settings.iter().flat_map(|setting| ["--set", setting]).collect::<Vec<_>>())
}

fn timed(name: &str) -> Value {
    example(name, &["--timing-only"])
}

fn sum_of_steps(summary: &Value, scope: &str, kind: &str, figure: &str) -> u64 {
    let steps = summary["steps"].as_array().unwrap().iter();
    let within =
        steps.filter(|step| step["kind"] == kind && step["name"].as_str().unwrap().starts_with(scope));
    within.map(|step| step[figure].as_u64().unwrap()).sum()
}

fn square_sum(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum()
}

#[test]
fn accumulate() {
    let summary = run("accumulate", &["n=50"]);
    for (position, g) in values(&summary, "g").into_iter().enumerate() {
        let (mut average, mut square, mut peak, mut velocity) = (0.0, 0.0, 0f64, 0.0);
        for update in [g, 2.0 * g, 3.0 * g, 4.0 * g] {
            average = 0.9 * average + 0.1 * update;
            square = 0.99 * square + 0.01 * update * update;
            peak = update.abs().max(0.99 * peak);
            velocity = 0.9 * (velocity + 0.5 * update) + 0.01 * g;
        }
        let got = ["total", "mean", "average", "square", "peak", "velocity"]
            .map(|name| values(&summary, name)[position]);
        assert_close(&got, &[10.0 * g, 2.5 * g, 0.45 * average + 0.1 * g, square, peak, velocity], 1e-5);
    }
}

#[test]
fn embedding() {
    let summary = run("embedding", &["words=9", "width=4"]);
    let (rows, table) = (values(&summary, "rows"), values(&summary, "table"));
    assert_eq!(rows[4..8], rows[12..16]);
    for (row, (token, uses)) in
        rows.chunks(4).zip([(3, 1.0), (1, 2.0), (4, 1.0), (1, 2.0), (5, 1.0), (8, 1.0)])
    {
        assert!(square_sum(row) > 0.0);
        let expected: Vec<f64> = row.iter().map(|value| value * (1.0 - 0.25 * uses)).collect();
        assert_close(&table[4 * token..][..4], &expected, 1e-6);
    }
}

#[test]
fn increment_mod() {
    let [by_three, by_four] = [3, 4].map(|period| {
        let summary = run("increment_mod", &[&format!("period={period}")]);
        let got = ["phase", "next", "updates"].map(|name| values(&summary, name)[0]);
        assert_eq!(got, [10 % period, 11 % period, 10 / period].map(f64::from));
        sum_of_steps(&summary, "repeat/increment_mod", "compute", "cycles")
    });
    assert!(by_four < by_three);
}

#[test]
fn thresholded_relu() {
    let summary = run("thresholded_relu", &["n=200"]);
    let passes = |x: &f64| f64::from(*x > 0.5);
    let x = values(&summary, "x");
    assert_eq!(values(&summary, "y"), x.iter().map(|x| x * passes(x)).collect::<Vec<_>>());
    assert_eq!(values(&summary, "dx"), x.iter().map(|x| 2.0 * passes(x)).collect::<Vec<_>>());
}

#[test]
fn control() {
    let next = |&n: &u32| (n != 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    let length = |start| std::iter::successors(Some(start), next).count() - 1;
    let best = (1..30).max_by_key(|&start| length(start)).unwrap();
    assert_eq!(values(&run("control", &[]), "best"), [best.into(), length(best) as f64]);
}

#[test]
fn reduce() {
    let summary = run("reduce", &["rows=7", "columns=40"]);
    let x = values(&summary, "x");
    let sums: Vec<f64> = x.chunks(40).map(|row| row.iter().sum()).collect();
    let maxima: Vec<f64> =
        (0..40).map(|at| x.chunks(40).map(|row| row[at]).fold(f64::MIN, f64::max)).collect();
    assert_close(&values(&summary, "row_sums"), &sums, 1e-5);
    assert_eq!(values(&summary, "column_maxima"), maxima);
    assert_close(&values(&summary, "norm"), &[square_sum(&x).sqrt()], 1e-5);
    assert_eq!(sum_of_steps(&summary, "within_tiles", "exchange", "bytes"), 0);
    assert!(sum_of_steps(&summary, "across_tiles", "exchange", "bytes") > 0);
}

#[test]
fn streaming() {
    let summary = run("streaming", &["batches=5", "size=300"]);
    let expected: Vec<f64> = values(&summary, "batches").chunks(300).map(square_sum).collect();
    assert_close(&values(&summary, "energies"), &expected, 1e-5);
    let full = timed("streaming");
    assert!(2 * full["cycles"]["host"].as_u64().unwrap() > total_cycles(&full));
}

#[test]
fn kernel() {
    assert_eq!(values(&run("kernel", &["n=4"]), "y"), [1.0, 3.0, 5.0, 7.0]);
    let summary = timed("kernel");
    let [plain, dual] = ["plain", "dual_issue"].map(|name| sum_of_steps(&summary, name, "compute", "cycles"));
    assert_close(&[dual as f64 / plain as f64], &[0.5], 0.02);
}

#[test]
fn both_splits_of_a_matrix_vector_product_agree() {
    for name in ["matvec_rows", "matvec_columns"] {
        let summary = run(name, &["tiles=5"]);
        let v = values(&summary, "v");
        let dot = |row: &[f64]| row.iter().zip(&v).map(|(a, b)| a * b).sum();
        let expected: Vec<f64> = values(&summary, "m").chunks(30).map(dot).collect();
        assert_close(&values(&summary, "y"), &expected, 1e-5);
    }
}

#[test]
fn the_split_by_rows_wins_by_needing_no_reduction() {
    let (rows, columns) = (timed("matvec_rows"), timed("matvec_columns"));
    let multiply = |summary, kind, figure| sum_of_steps(summary, "multiply", kind, figure);
    assert_eq!(multiply(&rows, "compute", "cycles"), multiply(&columns, "compute", "cycles"));
    assert_eq!(multiply(&rows, "exchange", "bytes"), 256 * (1536 - 6) * 4);
    assert_eq!(multiply(&columns, "exchange", "bytes"), 0);
    assert!(total_cycles(&rows) < total_cycles(&columns));
}

#[test]
fn layer_norm() {
    let summary = run("layer_norm", &["rows=6", "width=20"]);
    let normalise = |row: &[f64]| {
        let centred: Vec<f64> = row.iter().map(|x| x - row.iter().sum::<f64>() / 20.0).collect();
        let deviation = (square_sum(&centred) / 20.0 + 1e-5).sqrt();
        centred.into_iter().zip(0..).map(move |(x, at)| x / deviation * (1.0 + 0.125 * f64::from(at)) + 0.5)
    };
    let expected: Vec<f64> = values(&summary, "x").chunks(20).flat_map(normalise).collect();
    assert_close(&values(&summary, "y"), &expected, 1e-5);
    assert_eq!(summary["exchanged_bytes"], sum_of_steps(&summary, "normalise", "exchange", "bytes"));
}

#[test]
fn softmax() {
    let summary = run("softmax", &["heads=2", "length=9"]);
    let softmax = |row: &[f64]| {
        let total: f64 = row.iter().map(|score| score.exp()).sum();
        row.iter().map(|score| score.exp() / total).collect::<Vec<_>>()
    };
    let expected: Vec<f64> = values(&summary, "scores").chunks(9).flat_map(softmax).collect();
    assert_close(&values(&summary, "p"), &expected, 1e-6);
    assert_eq!(timed("softmax")["exchanged_bytes"], 0);
}

#[test]
fn the_stencil_has_the_right_values() {
    let (rows, columns) = (13, 17);
    let mut u: Vec<f64> = (0..rows * columns).map(|at| if at < columns { 100.0 } else { 0.0 }).collect();
    for _ in 0..10 {
        let old = u.clone();
        for at in (1..rows - 1).flat_map(|row| row * columns + 1..(row + 1) * columns - 1) {
            u[at] = (old[at - columns] + old[at + columns] + old[at - 1] + old[at + 1]) / 4.0;
        }
    }
    assert_close(&values(&run("stencil", &["rows=13", "columns=17", "down=3", "across=4"]), "u"), &u, 1e-6);
}

#[test]
fn the_stencil_is_short_fills_the_chip_and_exchanges_only_its_halo() {
    assert!(std::fs::read_to_string(repository("examples/stencil.json")).unwrap().lines().count() < 30);
    let summary = timed("stencil");
    assert_eq!(sum_of_steps(&summary, "sweeps/average", "compute", "active_tiles"), 1472);
    // Each cut between blocks is crossed both ways, by all but the two elements on the border.
    let halo = 2 * ((32 - 1) * (5888 - 2) + (46 - 1) * (4096 - 2));
    assert_eq!(summary["exchanged_bytes"], 10 * halo * 4);
}
