//! Builds a program in Rust: gradient descent with momentum on `sum((w - target)²) / 2`.
//!
//! Run it with `cargo run --release --example builder`.

use ipusim::ElementType::F32;
use ipusim::{Accumulation, Expr, Graph, Init, Mapping, Reduction, RunOptions, Target};

fn main() -> ipusim::Result<()> {
    let mut graph = Graph::new(Target::builtin("bow")?);
    let shape = [1024, 1024];
    let w = graph.add_tensor("w", F32, &shape, Mapping::Grid(vec![32, 32]))?;
    let like_w = || Mapping::Like(w.clone());
    let target = graph.add_tensor("target", F32, &shape, like_w())?;
    let gradient = graph.add_tensor("gradient", F32, &shape, like_w())?;
    let velocity = graph.add_tensor("velocity", F32, &shape, like_w())?;
    let error = graph.add_tensor("error", F32, &[], Mapping::Tile(0))?;
    graph.init("target", Init::Normal { mean: 0.0, std: 1.0, seed: 1 })?;

    graph.named("train").repeat(40, |graph| {
        graph.named("gradient").map(&gradient, Expr::from(&w) - &target)?;
        graph.accumulate(Accumulation::DecayAdd, &velocity, &gradient, 0.5)?;
        graph.scaled_add(&w, &velocity, -0.5)
    })?;
    // Views and expressions can also be written as in a program file.
    graph.map(&gradient, graph.expr("abs(w - target)")?)?;
    let even_rows = graph.view("gradient[::2]")?;
    graph.named("worst").reduce(&error, &even_rows, Reduction::Max, None)?;
    graph.output("error")?;

    let run = graph.run(&RunOptions::default())?;
    print!("{run}");
    Ok(())
}
