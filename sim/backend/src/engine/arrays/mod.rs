//! Steps that run on whole arrays. They give the same bits as their tiles would, without planning any message.

mod map;
mod matmul;
mod partial_sums;

pub(crate) use self::map::ArrayMap;
pub(crate) use self::matmul::multiply_arrays;
pub(crate) use self::partial_sums::sum_partials;
