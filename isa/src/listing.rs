//! A user's own codelet, written as instruction bundles in loops.

use crate::evidence::Evidence;
use crate::instruction::{Class, Pipe};
use crate::pipeline::{Bundle, Pipeline};
use crate::text::{closest, whole_number};

/// A parsed kernel listing. `docs/timing.md` has the grammar.
///
/// ```
/// let listing = ipusim_isa::Listing::parse("8 * alu; split 512 { load; load | fadd; store }")?;
/// assert!(listing.takes_all_workers());
/// # Ok::<(), ipusim_isa::ListingError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Listing {
    items: Vec<ListingItem>,
    takes_all_workers: bool,
}

/// What is wrong with a listing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of the kernel: {message}")]
pub struct ListingError {
    /// The line, counted from 1.
    pub line: usize,
    pub message: String,
    pub help: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum ListingItem {
    Bundles(Vec<Bundle>),
    Loop(ListingLoop),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ListingLoop {
    kind: LoopKind,
    trips: u64,
    line: usize,
    body: Vec<ListingItem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum LoopKind {
    /// The hardware's loop, which costs nothing between trips.
    Rpt,
    /// A loop that ends each trip with a branch.
    Branching,
    /// A loop whose trips are divided among the workers. It runs as an `rpt` if its body allows.
    Split,
}

const KEYWORDS: [(&str, LoopKind); 3] =
    [("rpt", LoopKind::Rpt), ("loop", LoopKind::Branching), ("split", LoopKind::Split)];
const MAX_DEPTH: usize = 32;

impl Listing {
    pub fn parse(text: &str) -> Result<Self, ListingError> {
        let mut parser = ListingParser::default();
        for (index, line) in text.lines().enumerate() {
            parser.line = index + 1;
            let code = line.split('#').next().unwrap_or_default();
            for statement in code.split_inclusive([';', '{', '}']) {
                parser.statement(statement)?;
            }
        }
        if let Some(open) = parser.open.last() {
            parser.line = open.line;
            return Err(parser.error("this loop never ends", "close it with `}`"));
        }
        if parser.items.is_empty() {
            parser.line = 1;
            return Err(parser.error("it has no instructions", "write bundles such as `load | fadd`"));
        }
        Ok(Self { items: parser.items, takes_all_workers: parser.takes_all_workers })
    }

    /// Whether the vertex has the tile to itself, as one with a `split` or supervisor code does.
    /// Any other runs on one worker, beside the tile's other vertices.
    pub fn takes_all_workers(&self) -> bool {
        self.takes_all_workers
    }

    /// Runs the slowest worker's share.
    pub fn run(&self, pipeline: &mut Pipeline) {
        run(&self.items, "straight", 1, pipeline);
    }
}

/// The listing is the user's own, so it adds no doubt to the timing of its instructions.
const BASIS: Evidence = Evidence::Measured;

fn run(items: &[ListingItem], label: &str, times: u64, pipeline: &mut Pipeline) {
    for item in items {
        let ListingLoop { kind, trips, line, body } = match item {
            ListingItem::Bundles(bundles) => {
                pipeline.run(label, bundles, times, BASIS);
                continue;
            }
            ListingItem::Loop(inner) => inner,
        };
        let workers = if *kind == LoopKind::Split { pipeline.target().workers().into() } else { 1 };
        let trips = trips.div_ceil(workers).saturating_mul(times);
        let (enter, branch) = match on_supervisor(body) {
            true => (Class::SupervisorAlu, Class::SupervisorBranch),
            false => (Class::Alu, Class::Branch),
        };
        pipeline.run("loop entry", &[Bundle::one(enter)], times, BASIS);
        run(body, &format!("loop at line {line}"), trips, pipeline);
        if *kind == LoopKind::Branching || !suits_rpt(body) {
            pipeline.run(&format!("branch to line {line}"), &[Bundle::one(branch)], trips, BASIS);
        }
    }
}

fn on_supervisor(items: &[ListingItem]) -> bool {
    items.iter().any(|item| match item {
        ListingItem::Bundles(bundles) => bundles.iter().any(|bundle| bundle.first.pipe() == Pipe::Supervisor),
        ListingItem::Loop(inner) => on_supervisor(&inner.body),
    })
}

fn suits_rpt(items: &[ListingItem]) -> bool {
    let plain = |class: Class| matches!(class.pipe(), Pipe::Main | Pipe::Aux) && class != Class::Branch;
    items.iter().all(|item| matches!(item, ListingItem::Bundles(all) if all.iter().all(|b| plain(b.first))))
}

#[derive(Default)]
struct ListingParser {
    line: usize,
    items: Vec<ListingItem>,
    open: Vec<ListingLoop>,
    takes_all_workers: bool,
}

impl ListingParser {
    /// Takes text that runs up to and including a `;`, a brace or the end of the line.
    fn statement(&mut self, text: &str) -> Result<(), ListingError> {
        if let Some(header) = text.strip_suffix('{') {
            return self.open_loop(header);
        }
        let code = text.trim_end_matches([';', '}']).trim();
        if !code.is_empty() {
            let bundle = self.bundle(code)?;
            self.takes_all_workers |= bundle.first.pipe() == Pipe::Supervisor;
            match self.innermost().last_mut() {
                Some(ListingItem::Bundles(bundles)) => bundles.push(bundle),
                _ => self.innermost().push(ListingItem::Bundles(vec![bundle])),
            }
        }
        if text.ends_with('}') { self.close_loop() } else { Ok(()) }
    }

    fn open_loop(&mut self, header: &str) -> Result<(), ListingError> {
        let (word, count) = header.trim().split_once(char::is_whitespace).unwrap_or((header.trim(), ""));
        let Some(&(_, kind)) = KEYWORDS.iter().find(|(name, _)| *name == word) else {
            let help = "a loop is `rpt N {`, `loop N {` or `split N {`, on one line";
            return Err(self.error(format!("`{}` does not start a loop", header.trim()), help));
        };
        if self.open.len() == MAX_DEPTH {
            return Err(self.error(format!("loops nest over {MAX_DEPTH} deep"), "merge some of them"));
        }
        if kind == LoopKind::Split && self.open.iter().any(|outer| outer.kind == LoopKind::Split) {
            return Err(
                self.error("the workers are already split", "make the inner loop an `rpt` or a `loop`")
            );
        }
        self.takes_all_workers |= kind == LoopKind::Split;
        self.open.push(ListingLoop { kind, trips: self.count(count)?, line: self.line, body: Vec::new() });
        Ok(())
    }

    fn close_loop(&mut self) -> Result<(), ListingError> {
        let done = self.open.pop().ok_or_else(|| self.error("this `}` closes nothing", "remove it"))?;
        let fault = match done.kind {
            LoopKind::Rpt if !suits_rpt(&done.body) => {
                "`rpt` cannot hold a loop, a branch, a routine or supervisor code"
            }
            LoopKind::Split if on_supervisor(&done.body) => "`split` cannot hold supervisor code",
            _ => {
                self.innermost().push(ListingItem::Loop(done));
                return Ok(());
            }
        };
        self.line = done.line;
        Err(self.error(fault, "use `loop`"))
    }

    fn bundle(&self, code: &str) -> Result<Bundle, ListingError> {
        let (times, code) = match code.split_once('*') {
            Some((count, rest)) => (self.count(count)?, rest),
            None => (1, code),
        };
        let classes: Vec<Class> =
            code.split('|').map(|name| self.class(name.trim())).collect::<Result<_, _>>()?;
        let bundle = match classes[..] {
            [class] => Bundle::one(class),
            [main, aux] | [aux, main] if (main.pipe(), aux.pipe()) == (Pipe::Main, Pipe::Aux) => {
                Bundle::pair(main, aux)
            }
            _ => {
                let help =
                    "a bundle pairs one main instruction with one aux instruction, as `load | fadd` does";
                return Err(self.error(format!("`{}` cannot issue together", code.trim()), help));
            }
        };
        Ok(bundle.times(times))
    }

    fn class(&self, name: &str) -> Result<Class, ListingError> {
        Class::from_name(name).ok_or_else(|| {
            let names = || Class::ALL.iter().map(|class| class.name());
            let first_word = name.split_whitespace().next().unwrap_or_default();
            let help = match closest(name, names()) {
                _ if KEYWORDS.iter().any(|(word, _)| *word == first_word) => {
                    "end the line with `{`".to_owned()
                }
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("the instructions are {}", names().collect::<Vec<_>>().join(", ")),
            };
            self.error(format!("unknown instruction `{name}`"), help)
        })
    }

    fn count<T: TryFrom<u64>>(&self, text: &str) -> Result<T, ListingError> {
        let help = format!("write a whole number below 2^{}", 8 * size_of::<T>());
        let count = whole_number(text.trim()).and_then(|count| count.try_into().ok());
        count.ok_or_else(|| self.error(format!("`{}` is not a count", text.trim()), help))
    }

    fn innermost(&mut self) -> &mut Vec<ListingItem> {
        self.open.last_mut().map_or(&mut self.items, |open| &mut open.body)
    }

    fn error(&self, message: impl Into<String>, help: impl Into<String>) -> ListingError {
        ListingError { line: self.line, message: message.into(), help: Some(help.into()) }
    }
}
