//! Matches positional and named arguments to the parameters of a function that has no overloads.

use collet_syntax::Span;
use collet_syntax::ast::{Ident, Path};
use collet_types::Result;

use crate::error::bail;
use crate::scope::same_name;

/// The argument, if any, for each of `parameters`.
pub fn match_arguments<'a, T>(
    function: &Path,
    parameters: &[&str],
    arguments: impl IntoIterator<Item = (Option<&'a Ident>, T)>,
    span: Span,
) -> Result<Vec<Option<T>>> {
    let mut matched: Vec<Option<T>> = parameters.iter().map(|_| None).collect();
    let mut has_named = false;
    for (position, (name, value)) in arguments.into_iter().enumerate() {
        let index = match name {
            Some(name) => match parameters.iter().position(|own| same_name(own, &name.name)) {
                Some(index) if matched[index].is_none() => index,
                Some(_) => bail!(name.span, "Duplicate argument {name} in call to {function}"),
                None => bail!(
                    name.span,
                    "Named argument {name} not found in signature for call to function {function}"
                ),
            },
            None if has_named => bail!(
                span,
                "Call to function {function} must not specify positional arguments after named \
                 arguments"
            ),
            None if position >= parameters.len() => bail!(
                span,
                "No matching signature for function {function}: it accepts at most {} arguments",
                parameters.len()
            ),
            None => position,
        };
        has_named |= name.is_some();
        matched[index] = Some(value);
    }
    Ok(matched)
}
