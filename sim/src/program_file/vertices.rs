//! The vertices that an `execute` op stands for, through its `for` and `tiles`.

use std::ops::Range;

use backend::error::{Error, Result};
use backend::interrupt;
use backend::limits::VERTICES;

use super::node::FileNode;
use crate::file::json::Member;

const MAX_VARIABLES: usize = 32;

type Visit<'v> = &'v mut dyn FnMut(FileNode, Range<u32>) -> Result<()>;

/// Visits each entry of `vertices` with its tiles, once for each value of its variables.
pub(super) fn for_each_vertex(op: FileNode, visit: Visit) -> Result<()> {
    let mut expansion = VertexLoops { visit, work: 0 };
    op.at("vertices")
        .items()?
        .try_for_each(|vertex| expansion.repeat(vertex, &vertex.members_of("for")?.collect::<Vec<_>>()))
}

struct VertexLoops<'v> {
    visit: Visit<'v>,
    /// Vertices, and empty loops, so far.
    work: u64,
}

impl VertexLoops<'_> {
    /// A bound may use the variables before it.
    fn repeat(&mut self, vertex: FileNode, bounds: &[(&Member, FileNode)]) -> Result<()> {
        let [(variable, bound), inner @ ..] = bounds else { return self.place(vertex) };
        if inner.len() >= MAX_VARIABLES {
            return Err(
                variable.blame(Error::limit(format!("`for` has more than {MAX_VARIABLES} variables")))
            );
        }
        let count: u32 = bound.whole()?;
        bound.blame(self.make_room(count.into()))?;
        self.work += u64::from(count == 0);

        let variables = &vertex.loader.bindings.variables;
        let position = variables.borrow().len();
        variables.borrow_mut().push((variable.key.clone(), 0));
        for value in 0..count {
            interrupt::check();
            variables.borrow_mut()[position].1 = value;
            self.repeat(vertex, inner).map_err(|error| {
                error.reworded(|why| format!("{why}, where `{}` is {value}", variable.key))
            })?;
        }
        variables.borrow_mut().pop();
        Ok(())
    }

    fn make_room(&self, more: u64) -> Result<()> {
        if self.work + more > VERTICES {
            return Err(Error::limit(format!("a compute set can have at most {VERTICES} vertices"))
                .with_help("let each vertex do more of the work"));
        }
        Ok(())
    }

    fn place(&mut self, vertex: FileNode) -> Result<()> {
        let (place, node) = exactly_one(vertex, &["tile", "tiles"])?;
        let tiles = match place {
            "tile" => node.whole().map(|tile: u32| tile..tile.saturating_add(1))?,
            _ => node.range()?,
        };
        let chip = vertex.loader.bindings.target()?.tiles();
        if tiles.start > tiles.end {
            return node.blame(Err(Error::invalid("this range of tiles ends before it begins")));
        }
        if tiles.end > chip {
            let error = Error::invalid(format!("there is no tile {}", tiles.start.max(chip)));
            return node
                .blame(Err(error.with_help(format!("the target's {chip} tiles are numbered from 0"))));
        }
        node.blame(self.make_room(tiles.len() as u64))?;
        self.work += tiles.len().max(1) as u64;
        (self.visit)(vertex, tiles)
    }
}

pub(super) fn exactly_one<'a>(
    vertex: FileNode<'a>,
    keys: &[&'static str],
) -> Result<(&'static str, FileNode<'a>)> {
    let mut given = keys.iter().filter_map(|&key| Some((key, vertex.get(key)?)));
    match (given.next(), given.next()) {
        (Some(only), None) => Ok(only),
        (_, second) => {
            let error = Error::invalid(format!("a vertex needs exactly one of `{}`", keys.join("`, `")));
            second.map_or(vertex, |(_, node)| node).blame(Err(error))
        }
    }
}
