//! Aggregate and window functions.
//!
//! `declarations` lists them. Most are a `fold::Fold`, which keeps one small state for each group,
//! or a `Collecting`, which keeps the group's rows. DISTINCT, the other modifiers and window frames
//! come from `collet_functions`.

mod approx_quantiles;
mod arguments;
mod choose;
mod concatenate;
mod count;
mod declarations;
mod exact;
mod fold;
mod hll;
mod kll;
mod levels;
mod matching;
mod navigation;
mod nearest;
mod numbering;
mod quantile;
mod record;
mod reduce;
mod sessions;
mod sketched;
mod slide;
mod statistics;
mod sum;
mod tf_idf;
mod top;
