//! The smaller rewrites. `RULES` puts them in order.

pub mod aggregates;
pub mod array_leaves;
pub mod common_parts;
pub mod condition_order;
pub mod early_aggregation;
pub mod empty;
pub mod filters;
mod fold;
mod fused_calls;
mod implied;
pub mod join_keys;
pub mod limits;
mod logic;
pub mod lookups;
pub mod outer_joins;
pub mod projections;
pub mod prune;
pub mod set_operations;
pub mod shared;
pub mod simplify;
pub mod sorts;
pub mod struct_leaves;
