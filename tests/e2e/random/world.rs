//! Random tensors, and random views of them that are mirrored as lists of indices.

use ipusim::{ElementType, Graph, Index, Init, Mapping, Target, Tensor};

pub const ELEMENTS: usize = 360;
const TENSORS: usize = 4;

pub struct World {
    state: u64,
    names: usize,
    tensors: Vec<Tensor>,
    /// Whole tensors of one mapping, which take the engine's fast path and can be dead for a while.
    plain: bool,
    pub initial: Vec<Vec<f32>>,
    pub depth: usize,
}

#[derive(Clone)]
pub struct View {
    pub tensor: Tensor,
    pub of: usize,
    pub places: Vec<usize>,
}

impl View {
    pub fn read(&self, values: &[Vec<f32>]) -> Vec<f32> {
        self.places.iter().map(|&place| values[self.of][place]).collect()
    }

    pub fn write(&self, values: &mut [Vec<f32>], new: Vec<f32>) {
        self.places.iter().zip(new).for_each(|(&place, value)| values[self.of][place] = value);
    }

    pub fn copy(&self, values: &mut [Vec<f32>], src: &View) {
        let new = src.read(values);
        self.write(values, new);
    }

    fn reshape(self, shape: &[usize]) -> Self {
        let shape: Vec<isize> = shape.iter().map(|&extent| extent as isize).collect();
        Self { tensor: self.tensor.reshape(&shape).unwrap(), ..self }
    }

    fn transpose(self, order: &[usize]) -> Self {
        let tensor =
            self.tensor.transpose(&order.iter().map(|&axis| axis as isize).collect::<Vec<_>>()).unwrap();
        let strides = strides(self.tensor.shape());
        let places = pick(&self.places, tensor.shape(), |at| {
            order.iter().zip(at).map(|(&axis, i)| strides[axis] * i).sum()
        });
        Self { tensor, places, ..self }
    }

    fn slice(self, axis: usize, first: usize, len: usize, step: isize) -> Self {
        let stop = Some(first as isize + len as isize * step).filter(|&stop| stop >= 0);
        let mut indices = vec![Index::from(..); axis];
        indices.push(Index::Slice { start: Some(first as isize), stop, step });
        let (tensor, strides) = (self.tensor.index(&indices).unwrap(), strides(self.tensor.shape()));
        let position =
            |a: usize, i: usize| if a == axis { first.strict_add_signed(i as isize * step) } else { i };
        let places = pick(&self.places, tensor.shape(), |at| {
            (0..at.len()).map(|a| strides[a] * position(a, at[a])).sum()
        });
        Self { tensor, places, ..self }
    }
}

fn strides(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect()
}

fn pick(places: &[usize], shape: &[usize], source: impl Fn(&[usize]) -> usize) -> Vec<usize> {
    let strides = strides(shape);
    let coordinates = |flat: usize| {
        strides.iter().zip(shape).map(|(stride, extent)| flat / stride % extent).collect::<Vec<_>>()
    };
    (0..shape.iter().product()).map(|flat| places[source(&coordinates(flat))]).collect()
}

pub fn broadcast(places: &[usize], from: &[usize], to: &[usize]) -> Vec<usize> {
    let strides = strides(from);
    pick(places, to, |at| (0..at.len()).map(|axis| at[axis] % from[axis] * strides[axis]).sum())
}

impl World {
    pub fn new(seed: u64) -> (Self, Graph) {
        Self::with_mappings(seed, seed, ElementType::F32)
    }

    /// `mappings` seeds the chip's size and the mappings, and nothing else.
    pub fn with_mappings(seed: u64, mappings: u64, ty: ElementType) -> (Self, Graph) {
        let plain = seed.is_multiple_of(3);
        let blank =
            |state| Self { state, names: 0, tensors: Vec::new(), plain, initial: Vec::new(), depth: 0 };
        let (mut world, mut placer) = (blank(seed), blank(!mappings));
        let (mut target, tiles) = (Target::default(), [1, 7, 40, 400][placer.below(4)]);
        target.set("tiles", tiles).unwrap();
        let mut graph = Graph::new(target);
        for number in 0..TENSORS {
            let shape = match world.tensors.first() {
                Some(first) if plain => first.shape().to_vec(),
                _ => world.shape(ELEMENTS),
            };
            let name = format!("t{number}");
            let tensor = graph.add_tensor(&name, ty, &shape, placer.mapping(tiles, &shape)).unwrap();
            placer.tensors.push(tensor.clone());
            world.tensors.push(tensor);
            if world.below(4) == 0 {
                world.initial.push(vec![0.0; ELEMENTS]);
                continue;
            }
            let values: Vec<f32> = (0..ELEMENTS).map(|_| world.below(11) as f32).collect();
            graph.init(&name, Init::Values(values.iter().map(|&value| value.into()).collect())).unwrap();
            world.initial.push(values);
        }
        (world, graph)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.state =
            self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((self.state ^ self.state >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) as usize % bound
    }

    pub fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn shape(&mut self, mut elements: usize) -> Vec<usize> {
        let mut shape = Vec::new();
        for _ in 0..self.below(4) {
            let divisors: Vec<usize> =
                (1..=elements).filter(|&divisor| elements.is_multiple_of(divisor)).collect();
            shape.push(divisors[self.below(divisors.len())]);
            elements /= shape[shape.len() - 1];
        }
        shape.insert(0, elements);
        shape
    }

    fn order(&mut self, rank: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..rank).collect();
        (1..rank).for_each(|axis| order.swap(axis, self.below(axis + 1)));
        order
    }

    fn mapping(&mut self, tiles: usize, shape: &[usize]) -> Mapping {
        if let (true, Some(first)) = (self.plain, self.tensors.first()) {
            return Mapping::Like(first.clone());
        }
        match self.below(7) {
            0 => Mapping::Tile(self.below(tiles) as u32),
            1 => Mapping::LinearFrom(self.below(tiles) as u32),
            2 => Mapping::Auto,
            3 => {
                let mut left = tiles;
                let mut blocks = |_| {
                    let count = 1 + self.below(left.min(12));
                    left /= count;
                    count
                };
                Mapping::Grid(shape.iter().map(&mut blocks).collect())
            }
            4 | 5 if !self.tensors.is_empty() => {
                let whole = self.whole();
                Mapping::Like(self.shuffled(whole).tensor)
            }
            _ => {
                let (mut intervals, mut start, longest) = (Vec::new(), 0, [1, 9, 200][self.below(3)]);
                while start < ELEMENTS {
                    let end = ELEMENTS.min(start + 1 + self.below(longest));
                    intervals.push((self.below(tiles) as u32, start..end));
                    start = end;
                }
                Mapping::Intervals(intervals)
            }
        }
    }

    fn whole(&mut self) -> View {
        let of = self.below(self.tensors.len());
        View { tensor: self.tensors[of].clone(), of, places: (0..ELEMENTS).collect() }
    }

    /// The same elements in another shape and order.
    fn shuffled(&mut self, mut view: View) -> View {
        for _ in 0..self.below(4) {
            let rank = view.tensor.shape().len();
            view = match self.below(3) {
                0 => view.transpose(&self.order(rank)),
                1 => {
                    let shape = self.shape(view.places.len());
                    view.reshape(&shape)
                }
                _ => {
                    let axis = self.below(rank);
                    let extent = view.tensor.shape()[axis];
                    view.slice(axis, extent - 1, extent, -1)
                }
            };
        }
        view
    }

    fn part(&mut self, view: View, axis: usize, len: usize) -> View {
        let extent = view.tensor.shape()[axis];
        let step = 1 + self.below(((extent - 1) / (len - 1).max(1)).clamp(1, 3));
        let first = self.below(extent - (len - 1) * step);
        match self.below(4) {
            0 => view.slice(axis, first + (len - 1) * step, len, -(step as isize)),
            _ => view.slice(axis, first, len, step as isize),
        }
    }

    pub fn any_view(&mut self) -> View {
        let mut view = self.whole();
        if self.plain && self.below(5) > 0 {
            return view;
        }
        for _ in 0..self.below(3) {
            view = self.shuffled(view);
            let axis = self.below(view.tensor.shape().len());
            let len = 1 + self.below(view.tensor.shape()[axis]);
            view = self.part(view, axis, len);
        }
        view
    }

    pub fn view_of_shape(&mut self, shape: &[usize]) -> View {
        let whole = self.whole();
        if self.plain && whole.tensor.shape() == shape {
            return whole;
        }
        let flat = self.shuffled(whole).reshape(&[ELEMENTS]);
        let order = self.order(shape.len());
        let mut stored = vec![0; shape.len()];
        order.iter().zip(shape).for_each(|(&axis, &extent)| stored[axis] = extent);
        self.part(flat, 0, shape.iter().product()).reshape(&stored).transpose(&order)
    }

    /// A view that broadcasts to `out`, with its places broadcast already.
    pub fn operand_for(&mut self, out: &View) -> View {
        let full = out.tensor.shape();
        let shape: Vec<usize> =
            full.iter().map(|&extent| if self.below(8) == 0 { 1 } else { extent }).collect();
        let view = self.view_of_shape(&shape);
        View { places: broadcast(&view.places, &shape, full), ..view }
    }
}
