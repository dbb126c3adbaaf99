//! The procedural language.

use super::{
    CreateHead, Expr, FieldDefinition, FunctionParameter, Ident, OptionEntry, Path, Query,
    Statement,
};

/// A statement that only a script can hold.
#[derive(Clone, Debug, PartialEq)]
pub enum Procedural {
    Declare {
        names: Vec<Ident>,
        ty: Option<Box<FieldDefinition>>,
        default: Option<Expr>,
    },
    Set {
        name: Ident,
        value: Expr,
    },
    /// `SET (a, b) = struct`
    SetFields {
        names: Vec<Ident>,
        value: Expr,
    },
    SetSystem {
        name: Path,
        value: Expr,
    },
    Block(Block),
    Choice(Choice),
    Loop(Box<Loop>),
    Break(Option<Ident>),
    Continue(Option<Ident>),
    Return,
    /// Without a message, it raises again the error that is being handled.
    Raise(Option<Expr>),
    ExecuteImmediate(ExecuteImmediate),
    Call {
        name: Path,
        arguments: Vec<Expr>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub label: Option<Ident>,
    pub body: Vec<Statement>,
    pub handler: Option<Vec<Statement>>,
}

/// `IF`, or either form of `CASE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    /// What the branches' expressions are compared with. Without it they are conditions.
    pub operand: Option<Expr>,
    pub branches: Vec<(Expr, Vec<Statement>)>,
    pub otherwise: Vec<Statement>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub label: Option<Ident>,
    pub kind: LoopKind,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LoopKind {
    Endless,
    While(Expr),
    RepeatUntil(Expr),
    For { variable: Ident, query: Box<Query> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExecuteImmediate {
    pub sql: Expr,
    pub into: Vec<Ident>,
    pub using: Vec<(Expr, Option<Ident>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionControl {
    Begin,
    Commit,
    Rollback,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assert {
    pub condition: Expr,
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateProcedure {
    pub head: CreateHead,
    pub parameters: Vec<FunctionParameter>,
    /// Of each parameter.
    pub modes: Vec<Option<ParameterMode>>,
    pub options: Vec<OptionEntry>,
    /// A block.
    pub body: Statement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterMode {
    In,
    Out,
    InOut,
}
