//! Resolves names, types and overloads: syntax tree to plan.
