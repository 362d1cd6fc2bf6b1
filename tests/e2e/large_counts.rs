//! Cycle counts that neither 32 bits nor a float can hold.

use serde_json::{Value, json};

use crate::support::{Folder, attempt, summary, total_cycles};

fn busy(cycles: Value) -> Value {
    json!({"op": "execute", "name": "busy", "vertices": [{"tile": 0, "cycles": cycles}]})
}

fn program(op: Value) -> Value {
    json!({"params": {"c": 0}, "program": [op]})
}

#[test]
fn one_cycle_shows_in_every_view() {
    let launch = total_cycles(&summary(&program(busy(1.into())), &[])) - 1;
    for cycles in [(1 << 32) + 1, (1 << 53) + 2, u64::MAX - 1000] {
        let (folder, total) = (Folder::new(), cycles + launch);
        let grouped = traces::text::grouped(total);
        let says = |arguments: &[&str], figure: &str| {
            let printed = folder.ipusim(arguments).stdout;
            assert!(printed.contains(figure), "no {figure} from {arguments:?}:\n{printed}");
        };
        folder.write_program("p.json", &program(busy(json!(format!("$({cycles} + c)")))));
        let json = folder.ipusim(&["run", "p.json", "--json"]).succeeds().json();
        let step = &json["steps"][0];
        for figure in
            [&json["cycles"]["total"], &step["cycles"], &step["critical_cycles"], &step["mean_cycles"]]
        {
            assert_eq!(figure, total);
        }
        says(&["run", "p.json"], &grouped);
        says(&["explain", "p.json", "busy"], &grouped);
        says(&["sweep", "p.json", "--vary", "c=0"], &format!("0,{total},"));
        says(&["check", "p.json", "--bless"], &grouped);
        folder.ipusim(&["run", "p.json", "--max-cycles", &total.to_string()]).succeeds();
        folder.ipusim(&["run", "p.json", "--max-cycles", &(total - 1).to_string()]).fails(3, &[]);

        folder.write_program("p.json", &program(busy((cycles + 1).into())));
        folder.ipusim(&["check", "p.json"]).fails(1, &[]);
        says(&["check", "p.json"], &format!("{grouped} -> {}", traces::text::grouped(total + 1)));
    }
}

#[test]
fn a_count_with_an_exponent_is_not_rounded() {
    let total = |cycles| total_cycles(&summary(&program(busy(json!("$c"))), &["--set", cycles]));
    assert_eq!(total("c=1.000000000000000001e18"), total("c=1e18") + 1);
}

#[test]
fn past_64_bits_is_an_error() {
    let vertex = |cost: &str, value: Value| json!({"op": "execute", "vertices": [{"tile": 0, cost: value}]});
    for op in [
        busy(u64::MAX.into()),
        json!({"op": "sequence", "body": [busy((1u64 << 63).into()), busy((1u64 << 63).into())]}),
        json!({"op": "repeat", "count": 1u64 << 32, "body": [busy((1u64 << 32).into())]}),
        vertex("worker_cycles", (1u64 << 62).into()),
        vertex("kernel", "loop 4e9 { loop 4e9 { alu } }".into()),
    ] {
        assert_eq!(attempt(&program(op), &[]).fails(2, &["64 bits"]).json()["error"]["kind"], "limit");
    }
    let table = "m,k,n,input_type,partials_type\n1e9,1e9,1e9,f32,f32\n";
    Folder::new().write("t.csv", table).ipusim(&["cost", "t.csv"]).fails(2, &["t.csv:2"]);
}

#[test]
fn a_loop_round_one_of_no_trips_is_skipped() {
    let never = json!({"op": "repeat", "count": 0, "body": [{"op": "map", "out": "x", "expr": "x + 1"}]});
    let program = json!({
        "tensors": {"x": {"type": "u32", "init": 7}},
        "program": [{"op": "repeat", "count": 1e15, "body": [never]}],
        "outputs": ["x"],
    });
    assert_eq!(summary(&program, &[])["outputs"]["x"]["values"], json!([7]));
}
