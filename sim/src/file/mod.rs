//! Program files and tensor files.
