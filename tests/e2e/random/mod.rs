//! Random programs over random views and mappings, against plain lists of indices and values.
//!
//! Values cross tiles only by planned messages, so these also check the exchange plans, and by reusing
//! tensors across loops and branches they check liveness.

mod mappings;
mod world;

use ipusim::{
    Accumulation, ElementType, Expr, Graph, Index, Init, Mapping, MatMul, OutOfRange, Reduction, Result,
    RunOptions,
};
use world::{View, World};

/// What an op does to the plain values.
type Effect = Box<dyn Fn(&mut Vec<Vec<f32>>)>;

fn check(seeds: std::ops::Range<u64>, build: fn(&mut World, &mut Graph) -> Result<Effect>) {
    for seed in seeds {
        let (mut world, mut graph) = World::new(seed);
        let effects: Vec<Effect> = (0..3).map(|_| build(&mut world, &mut graph).unwrap()).collect();
        let mut values = world.initial.clone();
        effects.iter().for_each(|effect| effect(&mut values));
        let outputs: Vec<usize> = (0..values.len()).filter(|_| world.below(3) > 0).collect();
        outputs.iter().for_each(|tensor| graph.output(&format!("t{tensor}")).unwrap());

        let options = RunOptions::default().allow_oversize(true);
        let run = graph.run(&options).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let on_tiles = graph.run(&options.clone().tile_by_tile(true)).unwrap();
        for tensor in outputs {
            let (name, wanted) =
                (format!("t{tensor}"), Vec::from_iter(values[tensor].iter().map(|&x| f64::from(x))));
            assert_eq!(run.output(&name).unwrap().to_f64(), wanted, "{name}, seed {seed}");
            assert_eq!(on_tiles.output(&name).unwrap().to_f64(), wanted, "{name} tile by tile, seed {seed}");
        }
        assert_eq!(
            graph.run(&options.timing_only(true)).unwrap().total_cycles(),
            run.total_cycles(),
            "seed {seed}"
        );
    }
}

fn copy(world: &mut World, graph: &mut Graph) -> Result<Effect> {
    let dst = world.any_view();
    let src = world.operand_for(&dst);
    graph.copy(&dst.tensor, &src.tensor)?;
    Ok(Box::new(move |values| dst.copy(values, &src)))
}

fn map(world: &mut World, graph: &mut Graph) -> Result<Effect> {
    let out = world.any_view();
    let [a, b, c] = [(); 3].map(|()| world.operand_for(&out));
    graph.map(&out.tensor, (Expr::from(&a.tensor) * &b.tensor - &c.tensor) % 11.0)?;
    Ok(Box::new(move |values| {
        let [a, b, c] = [&a, &b, &c].map(|view| view.read(values));
        out.write(values, (0..a.len()).map(|i| (a[i] * b[i] - c[i]) % 11.0).collect());
    }))
}

fn fill(world: &mut World, graph: &mut Graph) -> Result<Effect> {
    let (dst, value) = (world.any_view(), world.below(9) as f32);
    graph.fill(&dst.tensor, value.into())?;
    Ok(Box::new(move |values| dst.write(values, vec![value; dst.places.len()])))
}

fn reduce(world: &mut World, graph: &mut Graph) -> Result<Effect> {
    let x = world.any_view();
    let shape = x.tensor.shape().to_vec();
    let kept: Vec<usize> = shape.iter().map(|&extent| if world.below(2) == 0 { 1 } else { extent }).collect();
    let axes: Vec<isize> =
        (0..shape.len()).filter(|&axis| kept[axis] == 1).map(|axis| axis as isize).collect();
    let (out, greatest) = (world.view_of_shape(&kept), world.below(2) == 0);
    graph.reduce(
        &out.tensor,
        &x.tensor,
        if greatest { Reduction::Max } else { Reduction::Sum },
        Some(&axes),
    )?;
    graph.map(&out.tensor, Expr::from(&out.tensor) % 11.0)?;
    let owners = world::broadcast(&(0..out.places.len()).collect::<Vec<_>>(), &kept, &shape);
    Ok(Box::new(move |values| {
        let mut results = vec![if greatest { f32::MIN } else { 0.0 }; out.places.len()];
        for (&owner, value) in owners.iter().zip(x.read(values)) {
            results[owner] = if greatest { results[owner].max(value) } else { results[owner] + value };
        }
        out.write(values, results.iter().map(|result| result % 11.0).collect());
    }))
}

fn matmul(world: &mut World, graph: &mut Graph) -> Result<Effect> {
    let batch = 1 + world.below(2);
    let [m, n] = [(); 2].map(|()| 1 + world.below(if batch == 1 { 18 } else { 12 }));
    let k = 1 + world.below(world::ELEMENTS / batch / m.max(n));
    let [out, a, b] = [[batch, m, n], [batch, m, k], [batch, k, n]].map(|shape| world.view_of_shape(&shape));
    let memory = [0.6, 0.002, 0.0005][world.below(3)];
    graph.matmul(&out.tensor, &a.tensor, &b.tensor, MatMul::default().available_memory(memory))?;
    graph.map(&out.tensor, Expr::from(&out.tensor) % 11.0)?;
    Ok(Box::new(move |values| {
        let (a, b) = (a.read(values), b.read(values));
        let dot =
            |at: usize| (0..k).map(|i| a[at / n * k + i] * b[(at / n / m * k + i) * n + at % n]).sum::<f32>();
        out.write(values, (0..batch * m * n).map(|at| dot(at) % 11.0).collect());
    }))
}

fn indexed(world: &mut World, graph: &mut Graph) -> Result<Effect> {
    let [outer, count, inner, given] = [3, 9, 7, 9].map(|most| 1 + world.below(most));
    let (table, rows) =
        (world.view_of_shape(&[outer, count, inner]), world.view_of_shape(&[outer, given, inner]));
    let picks: Vec<usize> = (0..given).map(|_| world.below(count + 1)).collect();
    let name = world.fresh_name();
    let indices = graph.add_tensor(&name, ElementType::U32, &[given], Mapping::Linear)?;
    graph.init(&name, Init::Values(picks.iter().map(|&pick| pick as f64).collect()))?;
    let place = move |at: usize| {
        let pick = picks[at / inner % given];
        (pick < count).then(|| (at / inner / given * count + pick) * inner + at % inner)
    };
    if world.below(2) == 0 {
        graph.gather_with(&rows.tensor, &table.tensor, &indices, 1, OutOfRange::Ignore)?;
        return Ok(Box::new(move |values| {
            let table = table.read(values);
            rows.write(
                values,
                (0..rows.places.len()).map(|at| place(at).map_or(0.0, |place| table[place])).collect(),
            );
        }));
    }
    let kind = Accumulation::DampenedAdd;
    graph.sparse_accumulate_with(kind, &table.tensor, &rows.tensor, &indices, 1, 2.0, OutOfRange::Ignore)?;
    graph.map(&table.tensor, Expr::from(&table.tensor) % 11.0)?;
    Ok(Box::new(move |values| {
        let mut sums = table.read(values);
        for (at, value) in rows.read(values).into_iter().enumerate() {
            place(at).into_iter().for_each(|place| sums[place] += 2.0 * value);
        }
        table.write(values, sums.iter().map(|sum| sum % 11.0).collect());
    }))
}

/// A loop that copies a moving window, in either direction.
fn windows(world: &mut World, graph: &mut Graph) -> Result<Effect> {
    let (len, trips) = (1 + world.below(40), 1 + world.below(5));
    let (long, short, inward) =
        (world.view_of_shape(&[len + trips]), world.view_of_shape(&[len]), world.below(2) == 0);
    graph.counted_loop(0, trips as u32, 1, None, |graph, index| {
        let window = long.tensor.index(&[Index::Window { start: index.clone(), offset: 1, len }])?;
        if inward { graph.copy(&short.tensor, &window) } else { graph.copy(&window, &short.tensor) }
    })?;
    Ok(Box::new(move |values| {
        for start in 1..=trips {
            let window = View { places: long.places[start..start + len].to_vec(), ..long.clone() };
            let (dst, src) = if inward { (&short, &window) } else { (&window, &short) };
            dst.copy(values, src);
        }
    }))
}

fn block(world: &mut World, graph: &mut Graph) -> Result<Effect> {
    world.depth += 1;
    let effects = (0..1 + world.below(3)).map(|_| anything(world, graph)).collect::<Result<Vec<_>>>()?;
    world.depth -= 1;
    Ok(Box::new(move |values| effects.iter().for_each(|effect| effect(values))))
}

fn anything(world: &mut World, graph: &mut Graph) -> Result<Effect> {
    let mut arms: Vec<Effect> = Vec::new();
    let (times, choice) = (world.below(3), world.below(if world.depth < 3 { 10 } else { 6 }));
    let name = world.fresh_name();
    let number = graph.add_tensor(&name, ElementType::U32, &[], Mapping::Tile(0))?;
    graph.init(&name, Init::Constant(times as f64))?;
    let mut arm = |graph: &mut Graph| block(world, graph).map(|effect| arms.push(effect));
    match choice {
        6 => graph.repeat(times as u64, arm)?,
        7 => graph.counted_for_loop(None, 0, &number, 1, |graph, _| arm(graph))?,
        8 => {
            let function = graph.function(arm)?;
            (0..times).try_for_each(|_| graph.call(&function))?;
        }
        9 => {
            graph.switch(&number, &[0, 1], |graph, _| arm(graph))?;
            return Ok(arms.swap_remove(times));
        }
        _ => return [copy, map, map, fill, reduce, windows][choice](world, graph),
    }
    Ok(Box::new(move |values| (0..times).for_each(|_| arms[0](values))))
}

#[test]
fn copies_move_the_right_elements() {
    check(0..150, copy);
    check(0..50, windows);
}

#[test]
fn maps_read_everything_before_they_write() {
    check(0..150, map);
}

#[test]
fn reductions_combine_the_right_elements() {
    check(0..150, reduce);
}

#[test]
fn matmuls_are_exact_under_any_plan() {
    check(0..100, matmul);
}

#[test]
fn gathers_and_sparse_updates_hit_the_right_slices() {
    check(0..100, indexed);
}

#[test]
fn values_survive_loops_branches_and_calls() {
    check(0..300, anything);
}
