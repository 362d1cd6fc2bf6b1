//! The text of views, expressions and computed parameters.
