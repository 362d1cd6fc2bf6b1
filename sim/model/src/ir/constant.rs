//! A tensor whose values are known when the model is read.

use std::sync::Arc;

use super::number::Number;
use super::shape::for_each_index;
use super::types::{DataType, TensorType};

/// It keeps one element for each axis along which it only repeats, so a fill of any size takes no room.
#[derive(Clone, Debug)]
pub struct Constant {
    ty: DataType,
    shape: Vec<usize>,
    /// The shape, with 1 for each axis along which it repeats.
    kept_shape: Vec<usize>,
    /// The bits of an `f64` or of an `i64`, as the type says.
    kept: Arc<[u64]>,
}

impl Constant {
    /// The elements are in row-major order, and are cast to the type.
    pub fn new(ty: DataType, shape: &[usize], elements: impl IntoIterator<Item = Number>) -> Self {
        let bits = |number: Number| match number.cast(ty) {
            Number::Integer(integer) => integer as u64,
            Number::Float(float) => float.to_bits(),
        };
        Self {
            ty,
            shape: shape.to_vec(),
            kept_shape: shape.to_vec(),
            kept: elements.into_iter().map(bits).collect(),
        }
    }

    pub fn from_fn(ty: DataType, shape: &[usize], mut element: impl FnMut(&[usize]) -> Number) -> Self {
        let mut elements = Vec::with_capacity(shape.iter().product());
        for_each_index(shape, |index| elements.push(element(index)));
        Self::new(ty, shape, elements)
    }

    pub fn fill(ty: DataType, shape: &[usize], value: Number) -> Self {
        Self::new(ty, &[], [value]).broadcast(shape)
    }

    pub fn tensor_type(&self) -> TensorType {
        TensorType::new(self.ty, self.shape.clone())
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn kept_shape(&self) -> &[usize] {
        &self.kept_shape
    }

    /// The elements that it keeps, in row-major order.
    pub fn kept(&self) -> impl ExactSizeIterator<Item = Number> + Clone {
        self.kept.iter().map(|&bits| self.decode(bits))
    }

    /// The one value of all its elements, if it keeps only one.
    pub fn as_fill(&self) -> Option<Number> {
        if let [only] = self.kept[..] { Some(self.decode(only)) } else { None }
    }

    /// The element at an index of its shape, or of any that it broadcasts to.
    pub fn at(&self, index: &[usize]) -> Number {
        let own = self.kept_shape.iter().zip(&index[index.len() - self.shape.len()..]);
        let flat =
            own.fold(0, |flat, (&extent, &position)| flat * extent + if extent == 1 { 0 } else { position });
        self.decode(self.kept[flat])
    }

    pub fn to_vec(&self) -> Vec<Number> {
        let mut elements = Vec::new();
        for_each_index(&self.shape, |index| elements.push(self.at(index)));
        elements
    }

    /// The shape must be one that its own broadcasts to.
    #[must_use]
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let kept_shape = [&vec![1; shape.len() - self.shape.len()], &self.kept_shape[..]].concat();
        Self { shape: shape.to_vec(), kept_shape, ..self.clone() }
    }

    /// The same elements under another shape, if that needs no new ones.
    pub(super) fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let moving = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&extent| extent != 1));
        let kept_shape = if self.kept_shape == self.shape {
            shape.to_vec()
        } else if moving(shape) == moving(&self.shape) {
            let mut kept =
                self.shape.iter().zip(&self.kept_shape).filter(|axis| *axis.0 != 1).map(|axis| *axis.1);
            shape
                .iter()
                .map(|&extent| if extent == 1 { Some(1) } else { kept.next() })
                .collect::<Option<_>>()?
        } else {
            return None;
        };
        Some(Self { shape: shape.to_vec(), kept_shape, ..self.clone() })
    }

    /// Whether the two are views of the same elements.
    pub(super) fn shares_elements_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.kept, &other.kept)
    }

    fn decode(&self, bits: u64) -> Number {
        if self.ty.is_float() { Number::Float(f64::from_bits(bits)) } else { Number::Integer(bits as i64) }
    }
}
