//! The typed relational tree, with its validator and printer.
