//! Vertices that stream through regions, and how PopLibs shares a tile's regions among its workers.

use isa::Pipeline;
use smallvec::SmallVec;

use super::regions::Regions;
use super::tile::{Schedule, Tile, code_bytes, slower};

/// A family whose 2D vertex takes a list of regions on one worker.
pub trait Streaming {
    /// The fewest elements that are worth cutting off for a worker.
    fn grain(&self, tile: &Tile) -> u64;

    fn state(&self) -> StateBytes;

    /// Runs one 2D vertex, without the launch.
    fn run_2d(&self, tile: &Tile, pipeline: &mut Pipeline, regions: &[Regions]);

    /// The 1D vertex, launch included, whose workers share one region. Not every family has one.
    fn run_1d<'t>(&self, _tile: &Tile<'t>, _len: u64) -> Option<Pipeline<'t>> {
        None
    }

    fn state_2d(&self, regions: &[Regions]) -> u64 {
        let StateBytes { vertex, region } = self.state();
        Regions::sum(regions, |_| region).saturating_add(vertex)
    }

    fn schedule<'t>(&self, tile: &Tile<'t>, regions: &[Regions]) -> Schedule<'t> {
        self.schedule_1d(tile, regions).unwrap_or_else(|| self.schedule_2d(tile, regions))
    }

    fn schedule_1d<'t>(&self, tile: &Tile<'t>, regions: &[Regions]) -> Option<Schedule<'t>> {
        let len = only_region(regions)?;
        let workers = len.div_ceil(self.grain(tile)).min(tile.workers());
        let schedule = Schedule::single(self.run_1d(tile, len)?, "1D", workers, self.state().vertex);
        Some(Schedule { code_bytes: self.code_bytes(tile), ..schedule })
    }

    fn schedule_2d<'t>(&self, tile: &Tile<'t>, regions: &[Regions]) -> Schedule<'t> {
        self.share_out(tile, tile.launched(0), regions)
    }

    /// Gives each worker a 2D vertex, and runs the slowest after what `pipeline` holds.
    fn share_out<'t>(
        &self,
        tile: &Tile<'t>,
        mut pipeline: Pipeline<'t>,
        regions: &[Regions],
    ) -> Schedule<'t> {
        let (mut slowest, mut vertices, mut state_bytes) = (tile.pipeline(), 0, 0_u64);
        for_each_share(regions, self.grain(tile), tile.workers(), |share| {
            let mut worker = tile.pipeline();
            self.run_2d(tile, &mut worker, share);
            slowest = slower(std::mem::replace(&mut slowest, tile.pipeline()), worker);
            vertices += 1;
            state_bytes = state_bytes.saturating_add(self.state_2d(share));
        });
        pipeline.append(&slowest, 1);
        Schedule {
            pipeline,
            form: "2D",
            vertices,
            workers: vertices,
            state_bytes,
            code_bytes: self.code_bytes(tile),
        }
    }

    fn code_bytes(&self, tile: &Tile) -> u64 {
        // These regions reach all of the code: they are long enough to enter the loop, and odd, so that there
        // is a tail.
        const EVERY_PATH: Regions = Regions::repeated(1023, 2);
        let mut code = Pipeline::new(tile.target());
        self.run_2d(tile, &mut code, &[EVERY_PATH]);
        code_bytes(&code)
    }
}

#[derive(Clone, Copy)]
pub struct StateBytes {
    pub vertex: u64,
    /// The bytes of state that a 2D vertex adds for each region.
    pub region: u64,
}

/// Returns the region's length if there is exactly one region.
pub fn only_region(regions: &[Regions]) -> Option<u64> {
    let mut filled = Regions::filled(regions);
    filled.next().filter(|first| first.count == 1 && filled.next().is_none()).map(|first| first.len)
}

/// Cuts the regions into about equal shares of two grains or more, at most one for each worker.
fn for_each_share(regions: &[Regions], grain: u64, workers: u64, mut visit: impl FnMut(&[Regions])) {
    let grains = Regions::elements(regions).div_ceil(grain);
    let size = grains.div_ceil(workers).max(2).saturating_mul(grain);
    let mut share: SmallVec<[Regions; 8]> = SmallVec::new();
    let (mut room, mut idle) = (size, workers);
    for Regions { len, mut count, .. } in Regions::filled(regions) {
        let mut rest_of_cut = 0;
        while count > 0 || rest_of_cut > 0 {
            if rest_of_cut == 0 && len > room {
                (rest_of_cut, count) = (len, count - 1);
            }
            let piece = if rest_of_cut > 0 {
                let piece = Regions::contiguous(rest_of_cut.min(room));
                rest_of_cut -= piece.len;
                piece
            } else {
                let piece = Regions::repeated(len, count.min(room / len));
                count -= piece.count;
                piece
            };
            share.push(piece);
            room -= piece.len * piece.count;
            if room == 0 {
                visit(&share);
                share.clear();
                (room, idle) = (size, idle - 1);
                if idle == 0 {
                    return;
                }
            }
        }
    }
    if !share.is_empty() {
        visit(&share);
    }
}
