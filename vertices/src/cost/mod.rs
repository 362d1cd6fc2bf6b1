//! What a vertex costs.
