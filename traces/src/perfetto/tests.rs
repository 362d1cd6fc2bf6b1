//! What is drawn, at every level of detail and through any window. Perfetto itself reads traces in `tests/python`.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::event::{Facts, SliceLabel, TrackId};
use super::*;
use crate::profile::{Barrier, Phase};
use crate::testing::{Code, any_code, any_pipeline, compute, profile, seeded, stages, sync, walk};
use crate::timeline::time;

#[derive(Default)]
struct Drawing<'a> {
    slices: BTreeMap<TrackId, Vec<(SliceLabel<'a>, Facts<'a>)>>,
    open: BTreeMap<TrackId, Vec<u64>>,
}

impl<'a> EventSink<'a> for Drawing<'a> {
    fn begin(&mut self, track: TrackId, _: &SliceLabel<'a>, cycle: u64) -> io::Result<()> {
        self.open.entry(track).or_default().push(cycle);
        Ok(())
    }

    fn end(
        &mut self,
        track: TrackId,
        label: &SliceLabel<'a>,
        facts: Facts<'a>,
        begun: bool,
    ) -> io::Result<()> {
        if begun {
            assert_eq!(self.open.entry(track).or_default().pop(), Some(facts.cycles.start));
        }
        self.slices.entry(track).or_default().push((label.clone(), facts));
        Ok(())
    }

    fn counter(&mut self, _: TrackId, _: u64, _: f64) -> io::Result<()> {
        Ok(())
    }
}

impl Drawing<'_> {
    /// The slices that take time, cut to `window`.
    fn outline(&self, window: &Range<u64>) -> Vec<(TrackId, String, Range<u64>)> {
        let slices =
            self.slices.iter().flat_map(|(&track, slices)| slices.iter().map(move |slice| (track, slice)));
        let cut = slices.map(|(track, (label, facts))| {
            let name = match label {
                SliceLabel::Phase(step) | SliceLabel::Work(step) => format!("{step:p}", step = *step),
                _ => format!("{label:?}"),
            };
            (track, name, facts.cycles.start.max(window.start)..facts.cycles.end.min(window.end))
        });
        cut.filter(|(.., cycles)| !cycles.is_empty()).collect()
    }
}

fn scene<'a>(profile: &'a Profile, timing: &'a Timing, window: Option<Range<u64>>) -> Scene<'a> {
    Scene::new(profile, timing, &Options { tiles: Tiles::All, window, ..Options::default() }).unwrap()
}

fn draw<'a>(scene: &mut Scene<'a>, detail: DetailLevel) -> Drawing<'a> {
    let mut drawing = Drawing::default();
    scene.draw(detail, &mut drawing).unwrap();
    assert!(drawing.open.values().all(Vec::is_empty), "a slice was left open");
    drawing
}

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn every_tile_is_accounted_for_at_any_detail(
        code in any_code(),
        pipeline in prop::option::of((any_pipeline(), 1..4u64, any_code())),
        seeds in prop::collection::vec(any::<u64>(), 1..3),
        ends in prop::option::of((any::<u64>(), 1..60u64)),
    ) {
        let is_one_lane = pipeline.is_none();
        let later = pipeline.map(|(pipeline, trips, after)| [vec![Code::Repeat(trips, vec![Code::Pipeline(pipeline)])], after].concat());
        let mut profile = profile(&[code, later.unwrap_or_default()].concat());
        walk(&mut profile, &seeds);
        let timing = time(&profile).unwrap();
        let window = ends.map(|(from, length)| (from % timing.total.max(1), length)).map(|(from, length)| from..from + length);
        let in_view = window.clone().map_or(0..timing.total, |window| window.start..window.end.min(timing.total));
        let mut scene = scene(&profile, &timing, window.clone());

        for detail in [DetailLevel::ALL, DetailLevel::NONE].into_iter().chain(DetailLevel::fewer_trips().last()).chain(DetailLevel::fewer_steps(16)) {
            let drawing = draw(&mut scene, detail);
            let slices = |track| drawing.slices.get(&track).into_iter().flatten();
            for tracks in scene.layout.all_tracks() {
                for track in tracks.tiles.iter().map(|&(_, track)| track).chain([tracks.phases]) {
                    let end = slices(track).try_fold(in_view.start, |end, (_, facts)| (facts.cycles.start == end).then_some(facts.cycles.end));
                    prop_assert_eq!(end, Some(in_view.end), "a gap or an overlap at {:?}", detail);
                }
            }
            if window.is_none() && seeds.len() == 1 && is_one_lane {
                for phase in Phase::ALL {
                    let cycles = slices(scene.layout.tracks(0).phases).map(|(label, facts)| match label {
                        SliceLabel::Phase(step) => {
                            u64::from(step.phase == phase) * (facts.cycles.end - facts.cycles.start)
                        }
                        _ => facts.phases.unwrap()[phase],
                    });
                    prop_assert_eq!(cycles.sum::<u64>(), timing.phases[phase]);
                }
            }
        }

        let whole = draw(&mut self::scene(&profile, &timing, None), DetailLevel::ALL);
        prop_assert_eq!(draw(&mut scene, DetailLevel::ALL).outline(&in_view), whole.outline(&in_view));
    }
}

const BILLION: u64 = 1_000_000_000;

fn long_loop(body: Vec<Code>) -> Profile {
    profile(&[Code::Scope("train".into(), vec![Code::Repeat(BILLION, body)])])
}

#[test]
fn a_billion_trips_fold_into_a_few_slices() {
    let profile = long_loop(vec![compute("a", &[8]), sync(Barrier::Chip)]);
    let mut file = Vec::new();
    let notes = write(&profile, &time(&profile).unwrap(), &Options::default(), &mut file).unwrap();
    assert_eq!(notes[0], "folded trips 2 to 999,999,998 of `train` (cycles 20:9999999990)");
    assert!(file.len() < 2000, "{} bytes", file.len());
}

/// The parts and the folds on an IPU's Program track.
fn parts(drawing: &Drawing, scene: &Scene, ipu: u32) -> Vec<(String, Range<u64>)> {
    let slices = drawing.slices[&scene.layout.tracks(ipu).program].iter();
    let named = slices.filter_map(|(label, facts)| match label {
        SliceLabel::Part { label, micro_batch: Some(number), .. } => {
            Some((format!("{label}: {number}"), facts.cycles.clone()))
        }
        SliceLabel::FoldedRounds { rounds, .. } => Some((format!("{rounds:?}"), facts.cycles.clone())),
        _ => None,
    });
    named.collect()
}

#[test]
fn each_ipu_shows_its_own_stages_and_the_arrows_between_them() {
    let profile = profile(&[stages(2, &[30, 50])]);
    let timing = time(&profile).unwrap();
    let mut scene = scene(&profile, &timing, None);
    let drawing = draw(&mut scene, DetailLevel::ALL);
    assert_eq!(parts(&drawing, &scene, 0), [("stage 0: 0".into(), 0..30), ("stage 0: 1".into(), 40..70)]);
    assert_eq!(parts(&drawing, &scene, 1), [("stage 1: 0".into(), 40..90), ("stage 1: 1".into(), 100..150)]);

    let phases = |ipu| drawing.slices[&scene.layout.tracks(ipu).phases].iter();
    let bubbles = phases(0).filter(|(label, _)| matches!(label, SliceLabel::Idle));
    assert_eq!(Vec::from_iter(bubbles.map(|(_, facts)| facts.cycles.clone())), [70..90, 100..150]);
    let sent = Vec::from_iter(phases(0).flat_map(|(_, facts)| &facts.flows_out));
    assert_eq!(sent, Vec::from_iter(phases(1).flat_map(|(_, facts)| &facts.flows_in)));
    assert_eq!(std::collections::BTreeSet::from_iter(sent).len(), 3);
}

#[test]
fn a_billion_rounds_fold_between_the_fill_and_the_flush() {
    let profile = profile(&[stages(BILLION, &[30, 50])]);
    let timing = time(&profile).unwrap();
    let notes = write(&profile, &timing, &Options::default(), io::sink()).unwrap();
    assert!(
        notes.contains(&"folded rounds 5 to 999,999,995 of the program (cycles 280:59999999740)".into()),
        "{notes:?}"
    );

    let mut scene = scene(&profile, &timing, Some(30 * BILLION..30 * BILLION + 60));
    let drawing = draw(&mut scene, DetailLevel::ALL);
    let names = Vec::from_iter(parts(&drawing, &scene, 1).into_iter().map(|(name, _)| name));
    assert_eq!(names, ["stage 1: 499999999", "stage 1: 500000000"]);
}

#[test]
fn a_window_finds_each_tiles_own_trip_in_a_loop_without_barriers() {
    let profile = long_loop(vec![compute("a", &[10, 1000])]);
    let timing = time(&profile).unwrap();
    let mut scene = scene(&profile, &timing, Some(5 * BILLION..5 * BILLION + 2000));
    let (drawing, tracks) = (draw(&mut scene, DetailLevel::ALL), scene.layout.tracks(0));
    let computes = |tile: usize| {
        drawing.slices[&tracks.tiles[tile].1]
            .iter()
            .filter(|(label, _)| matches!(label, SliceLabel::Work(step) if step.phase == Phase::Compute))
            .count()
    };
    assert_eq!([0, 1, 2].map(computes), [200, 2, 0]);
    assert!(
        drawing.slices[&tracks.program].iter().any(|(label, _)| matches!(label, SliceLabel::Trip(5_000_001)))
    );
}

#[test]
fn straight_code_is_folded_too_when_it_must_be() {
    let ops = (0..500).flat_map(|i| [compute(&format!("op{i}"), &[3, 4]), sync(Barrier::Chip)]);
    let profile = profile(&ops.collect::<Vec<_>>());
    let timing = time(&profile).unwrap();
    let mut scene = scene(&profile, &timing, None);
    let detail = scene.choose_detail(100, 1000);
    let slices: usize = draw(&mut scene, detail).slices.values().map(Vec::len).sum();
    assert!((300..=1000).contains(&slices), "{slices} slices");
}

#[test]
fn options_that_do_not_suit_the_run_are_errors() {
    let profile = profile(&[compute("a", &[8])]);
    let timing = time(&profile).unwrap();
    let error = |tiles, window| {
        write(&profile, &timing, &Options { tiles, window, ..Options::default() }, io::sink())
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        error(Tiles::List(vec![1, 6]), None),
        "there is no tile 6 to trace: the target's tiles are 0:6"
    );
    assert_eq!(
        error(Tiles::All, Some(8..9)),
        "the trace window starts at cycle 8, but the run ends at cycle 8"
    );
}
