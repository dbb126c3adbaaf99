//! The GoogleSQL lexer, parser and syntax tree.
