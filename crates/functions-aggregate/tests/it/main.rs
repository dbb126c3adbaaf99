//! Seeded property tests of the accumulators.

mod bounded;
mod matching;
mod modifiers;
mod nearest;
mod sketches;
mod states;
mod support;

use collet_functions_aggregate as _;
