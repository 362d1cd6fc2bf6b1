//! What a vertex computes.
