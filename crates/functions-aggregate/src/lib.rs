//! Aggregate and window functions.
//!
//! `declarations` lists them. Most are a `fold::Fold`, which keeps one small state for each group,
//! or a `Collecting`, which keeps the group's rows. DISTINCT, the other modifiers and window frames
//! come from `collet_functions`.

mod arguments;
mod choose;
mod concatenate;
mod count;
mod declarations;
mod exact;
mod fold;
mod hll;
mod navigation;
mod numbering;
mod quantile;
mod record;
mod reduce;
mod slide;
mod statistics;
mod sum;
mod tf_idf;
mod top;
