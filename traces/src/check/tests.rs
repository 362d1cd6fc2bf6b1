//! Baselines, comparisons and their reports.

use super::*;
use crate::profile::Barrier;
use crate::summary::Summary;
use crate::testing::{Code, compute, profile, stages, sync};
use crate::timeline::time;

const RELEASED_BASELINE: &str = include_str!("../../../tests/data/format-1/small-baseline.json");
const RELEASED_SUMMARY: &str = include_str!("../../../tests/data/format-1/small-summary.json");

fn summary(body: &[Code]) -> Summary {
    let body = [body, &[sync(Barrier::Chip)]].concat();
    let profile = profile(&[Code::Scope("train".into(), vec![Code::Repeat(10, body)])]);
    Summary::new(&profile, &time(&profile).unwrap(), &[])
}

fn usual() -> Summary {
    summary(&[compute("big", &[100]), compute("\"é\"", &[0, 30])])
}

fn read(text: &str) -> Result<Baseline, String> {
    Baseline::from_json(serde_json::from_str(text).unwrap())
}

fn outcome(after: &[Code], policy: Policy) -> Outcome {
    Outcome::compare("a.json", "large", [&Pin::new(&usual()), &Pin::new(&summary(after))], [1, 1], policy)
}

#[test]
fn files_of_format_1_still_open() {
    let baseline =
        |pin| Baseline { timing_model: 1, from_code: false, cases: [(DEFAULT_CASE.into(), pin)].into() };
    // Neither file has loops, and only the summary has seconds.
    let summary = Summary { loops: Vec::new(), ..usual() };
    let expected = baseline(Pin { seconds: None, ..Pin::new(&summary) });
    assert_eq!(read(RELEASED_BASELINE).as_ref(), Ok(&expected));
    assert_eq!(read(RELEASED_SUMMARY), Ok(baseline(Pin::new(&summary))));
    assert_eq!(serde_json::from_str::<Summary>(RELEASED_SUMMARY).unwrap(), summary);
    assert_eq!(expected.to_text(), RELEASED_BASELINE);
}

#[test]
fn each_ipu_is_pinned_and_named_when_it_moves() {
    let before = summary(&[stages(1, &[90, 20])]);
    let mut after = summary(&[stages(1, &[90, 30])]);
    after.ipus[0].max_tile_bytes -= 192;
    let saved = read(&serde_json::to_string(&before).unwrap()).unwrap();
    assert_eq!(saved.cases[DEFAULT_CASE], Pin::new(&before));
    assert!(
        saved.to_text().contains("\n        {\"ipu\": 1, \"max_tile_bytes\": 8192, \"busy_cycles\": 200}\n")
    );
    assert_eq!(read(&saved.to_text()).as_ref(), Ok(&saved));

    let table = Comparison::new(&Pin::new(&before), &Pin::new(&after)).table(10);
    let rows = table.lines().filter(|row| row.contains("IPU"));
    let rows = Vec::from_iter(rows.map(|row| Vec::from_iter(row.split_whitespace()).join(" ")));
    assert_eq!(rows, ["IPU 1 busy 200 300 +100 +50.00%", "IPU 0 bytes 8,192 8,000 -192 -2.34%"]);
    let older = Pin { ipus: Vec::new(), ..Pin::new(&before) };
    assert!(Comparison::new(&older, &Pin::new(&before)).is_unchanged());
}

#[test]
fn whole_numbers_may_have_a_decimal_point() {
    let baseline = RELEASED_BASELINE;
    assert_eq!(read(&baseline.replace("1020", "1020.0").replace(": 1,", ": 1.0,")), read(baseline));
    assert!(read(&baseline.replace("1020", "1020.5")).is_err());
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let baseline = RELEASED_BASELINE;
    let error = |old, new| read(&baseline.replacen(old, new, 1)).unwrap_err();
    assert_eq!(error("\"format\": 1", "\"format\": 2"), "it has format 2, which needs a newer ipusim");
    assert!(error("1020", "-1").starts_with("cases.default.total_cycles: invalid value"));
    let misspelt = RELEASED_SUMMARY.replace(r#""kind": "sync""#, r#""kind": "Sync""#);
    assert!(read(&misspelt).unwrap_err().starts_with("steps[2].kind: unknown variant"));
    assert_eq!(read("[]").unwrap_err(), "it is neither a baseline nor a `--json` summary");
}

#[test]
fn a_failure_names_the_steps_that_moved() {
    let expected = r#"FAILED  a.json [large]: cycles 1,020 -> 1,170 (+14.71%)
                         before  after  change        %
  total         cycles    1,020  1,170    +150  +14.71%
    train/"é"   compute     300      -    -300     gone
    train/big   compute   1,000  1,100    +100  +10.00%
    train/new   compute       -     50     +50      new
  fullest tile  bytes     8,192  8,192       0       0%
"#;
    assert_eq!(
        outcome(&[compute("big", &[110]), compute("new", &[5])], Policy::default()).to_string(),
        expected
    );
}

#[test]
fn a_step_that_no_longer_overlaps_is_named() {
    let text = outcome(&[compute("big", &[100]), compute("\"é\"", &[30])], Policy::default()).to_string();
    assert!(text.contains("train/\"é\"   overlapped     300      -    -300     gone"), "{text}");
}

#[test]
fn a_tolerance_holds_up_to_its_edge_and_gains_may_pass() {
    let status = |cycles, tolerance: &str, allow_gains| {
        outcome(&[compute("big", &[cycles])], Policy { tolerance: tolerance.parse().unwrap(), allow_gains })
            .status
    };
    assert_eq!(
        [151, 152, 49, 48].map(|cycles| status(cycles, "50%", false)),
        [Status::Passed, Status::Failed].repeat(2)[..]
    );
    assert_eq!([99, 101].map(|cycles| status(cycles, "0", true)), [Status::Passed, Status::Failed]);
    for wrong in ["2", "0.02", "-1%", "nan%", "%", ""] {
        assert!(wrong.parse::<Tolerance>().is_err(), "{wrong}");
    }
}

#[test]
fn names_stay_text_in_reports() {
    let outcomes = [outcome(&[compute("<b>`|&\u{1}", &[7])], Policy::default())];
    assert!(junit(&outcomes).contains("train/&lt;b&gt;`|&amp;\\u{1} "));
    assert!(markdown(&outcomes).contains("| `` train/<b>`\\|&\\u{1} `` | compute | - | 70 | +70 | new |\n"));
}
