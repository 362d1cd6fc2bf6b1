//! A neural network as a list of ops on values, each of which is assigned once. It knows no tiles.
//!
//! [`onnx`] translates a file into the [`ir`], whose builder infers shapes and folds constants as it goes. The
//! [`passes`] then tidy the model, and [`train`] appends a backward pass.
//! This crate is a part of `ipusim`, and has no stable API.

pub mod error;
pub mod ir;
pub mod limits;
pub mod onnx;
pub mod passes;
pub mod train;
