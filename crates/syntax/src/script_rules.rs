//! What BigQuery requires of a script's structure before it runs any of it.

use std::collections::HashSet;

use crate::ast::{Ident, LoopKind, Procedural, Statement, StatementKind};
use crate::{Error, Result, Span};

/// BigQuery's limit.
const MAX_NESTING: usize = 50;

/// What encloses the statement at hand, within its script or procedure.
#[derive(Default)]
struct Rules<'a> {
    /// In lower case.
    variables: HashSet<String>,
    /// The label of each block and loop, and whether it is a loop.
    targets: Vec<(Option<&'a Ident>, bool)>,
    handlers: usize,
    nesting: usize,
}

pub(crate) fn check(script: &[Statement]) -> Result<()> {
    Rules::default().list(script, true)
}

fn refuse<T>(message: impl Into<String>, span: Span) -> Result<T> {
    Err(Error::invalid(message, span))
}

impl<'a> Rules<'a> {
    fn list(&mut self, statements: &'a [Statement], mut may_declare: bool) -> Result<()> {
        let mut declared = Vec::new();
        for (index, statement) in statements.iter().enumerate() {
            let span = statement.span;
            match &statement.kind {
                StatementKind::Procedural(procedural) => match &**procedural {
                    Procedural::Declare { names, .. } if may_declare => {
                        names.iter().try_for_each(|name| self.declare(name))?;
                        declared.extend(names);
                        continue;
                    }
                    Procedural::SetSystem { name, .. }
                        if name.to_string().eq_ignore_ascii_case("location") =>
                    {
                        if index > 0 || self.nesting > 0 {
                            return refuse("SET @@location must be the first statement", span);
                        }
                        continue;
                    }
                    other => self.procedural(other, span)?,
                },
                StatementKind::CreateProcedure(create) => {
                    let mut rules = Rules::default();
                    create.parameters.iter().try_for_each(|each| rules.declare(&each.name))?;
                    rules.list(std::slice::from_ref(&create.body), false)?;
                }
                _ => {}
            }
            may_declare = false;
        }
        declared.into_iter().for_each(|name| self.forget(name));
        Ok(())
    }

    fn procedural(&mut self, statement: &'a Procedural, span: Span) -> Result<()> {
        match statement {
            Procedural::Declare { .. } => refuse(
                "Variable declarations are allowed only at the start of a block or script",
                span,
            ),
            Procedural::Block(block) => self.labelled(block.label.as_ref(), false, |rules| {
                rules.nested(&block.body, true, span)?;
                rules.handlers += 1;
                rules.nested(block.handler.as_deref().unwrap_or_default(), false, span)?;
                rules.handlers -= 1;
                Ok(())
            }),
            Procedural::Choice(choice) => {
                let bodies = choice.branches.iter().map(|(_, body)| body);
                bodies
                    .chain([&choice.otherwise])
                    .try_for_each(|body| self.nested(body, false, span))
            }
            Procedural::Loop(repeated) => self.labelled(repeated.label.as_ref(), true, |rules| {
                let LoopKind::For { variable, .. } = &repeated.kind else {
                    return rules.nested(&repeated.body, false, span);
                };
                rules.declare(variable)?;
                rules.nested(&repeated.body, false, span).map(|()| rules.forget(variable))
            }),
            Procedural::Break(label) => self.jump("BREAK", label.as_ref(), span),
            Procedural::Continue(label) => self.jump("CONTINUE", label.as_ref(), span),
            Procedural::Raise(None) if self.handlers == 0 => refuse(
                "Cannot re-raise an existing exception outside of an exception handler",
                span,
            ),
            Procedural::SetFields { names, .. } => require_distinct(names),
            Procedural::ExecuteImmediate(execute) => {
                require_distinct(&execute.into)?;
                let aliases = || execute.using.iter().filter_map(|(_, alias)| alias.as_ref());
                if ![0, execute.using.len()].contains(&aliases().count()) {
                    return refuse("Cannot mix named and positional parameters", span);
                }
                require_distinct(aliases())
            }
            _ => Ok(()),
        }
    }

    fn nested(&mut self, body: &'a [Statement], may_declare: bool, span: Span) -> Result<()> {
        if self.nesting == MAX_NESTING {
            let limit = format!("Exceeded the maximum nesting level of {MAX_NESTING}");
            return refuse(format!("{limit} for blocks, conditions and loops"), span);
        }
        self.nesting += 1;
        self.list(body, may_declare).map(|()| self.nesting -= 1)
    }

    fn labelled(
        &mut self,
        label: Option<&'a Ident>,
        is_loop: bool,
        check: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(label) = label.filter(|label| self.is_loop(label).is_some()) {
            return refuse(format!("Label name {label} already exists"), label.span);
        }
        self.targets.push((label, is_loop));
        check(self).map(|()| _ = self.targets.pop())
    }

    /// `None` if nothing around has this label.
    fn is_loop(&self, label: &Ident) -> Option<bool> {
        let matches = |own: &Ident| own.name.eq_ignore_ascii_case(&label.name);
        self.targets.iter().find(|(own, _)| own.is_some_and(matches)).map(|(_, is_loop)| *is_loop)
    }

    fn jump(&self, keyword: &str, label: Option<&Ident>, span: Span) -> Result<()> {
        match label.map(|label| (label, self.is_loop(label))) {
            None if !self.targets.iter().any(|(_, is_loop)| *is_loop) => {
                refuse(format!("{keyword} is only allowed inside a loop"), span)
            }
            Some((label, None)) => refuse(format!("Invalid label: {label}"), label.span),
            Some((label, Some(false))) if keyword == "CONTINUE" => {
                refuse(format!("CONTINUE cannot name {label}, the label of a block"), label.span)
            }
            _ => Ok(()),
        }
    }

    fn declare(&mut self, name: &Ident) -> Result<()> {
        if self.variables.insert(name.name.to_ascii_lowercase()) {
            return Ok(());
        }
        refuse(format!("Variable '{name}' redeclaration"), name.span)
    }

    fn forget(&mut self, name: &Ident) {
        self.variables.remove(&name.name.to_ascii_lowercase());
    }
}

fn require_distinct<'a>(names: impl IntoIterator<Item = &'a Ident>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.into_iter().find(|name| !seen.insert(name.name.to_ascii_lowercase())) {
        Some(name) => refuse(format!("The name {name} may appear only once here"), name.span),
        None => Ok(()),
    }
}
