//! Chooses the overload for a call, or says why none fits.

use std::fmt::Write;

use collet_types::{Error, Result, Type, Value};

use crate::matching::{Match, Slot, describe, match_signature};
use crate::registry::{Overloads, overloads};
use crate::{Argument, Body, Function, Shape};

#[derive(Clone, Debug)]
pub struct Resolved {
    pub function: &'static Function,
    /// In the kernel's order.
    pub args: Vec<ResolvedArgument>,
    pub return_type: Type,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ResolvedArgument {
    /// The call's argument at `index`, coerced to `ty`.
    Given { index: usize, ty: Type },
    /// A literal: the default of an omitted argument, or the text of a date part.
    Default { value: Value, ty: Type },
}

pub fn resolve(name: &str, args: &[Argument]) -> Result<Resolved> {
    let overloads = overloads(name)
        .ok_or_else(|| Error::invalid_query(format!("Function not found: {name}")))?;
    let (function, Match { slots, return_type, .. }) = (overloads.functions.iter())
        .zip(&overloads.signatures)
        .filter_map(|(function, signature)| {
            Some((*function, match_signature(signature, args).ok()?))
        })
        .min_by_key(|(_, found)| found.cost)
        .ok_or_else(|| no_matching_signature(overloads, args))?;
    let resolved = slots.iter().map(|slot| resolve_argument(function, slot, args));
    let resolved = resolved.collect::<Result<Vec<_>>>()?;
    let (arg_types, constants): (Vec<_>, Vec<_>) = resolved
        .iter()
        .map(|argument| match argument {
            ResolvedArgument::Given { index, ty } => (ty.clone(), args[*index].literal.clone()),
            ResolvedArgument::Default { value, ty } => (ty.clone(), Some(value.clone())),
        })
        .unzip();
    let given: Vec<_> = slots.iter().map(|slot| slot.argument.map(|index| &args[index])).collect();
    let (arg_types, constants, given) = (&arg_types, &constants, &given);
    (function.check)(&Shape { name: function.name, arg_types, constants, given })?;
    if return_type.element().and_then(Type::element).is_some() {
        let message = format!("{} cannot make an array of arrays", function.name);
        return Err(Error::invalid_query(message));
    }
    Ok(Resolved { function, args: resolved, return_type })
}

fn resolve_argument(
    function: &Function,
    slot: &Slot,
    args: &[Argument],
) -> Result<ResolvedArgument> {
    let ty = slot.ty.clone();
    let Some(index) = slot.argument else {
        let value = slot.parameter.default.clone().unwrap_or(Value::Null);
        return Ok(ResolvedArgument::Default { value, ty });
    };
    let (argument, position, name) = (&args[index], index + 1, display_name(function.name));
    if let Some(part) = &argument.date_part {
        return Ok(ResolvedArgument::Default { value: Value::String(part.to_uppercase()), ty });
    }
    let is_constant = argument.literal.is_some()
        || argument.parameter
        || argument.untyped
        || argument.cast_constant;
    if slot.parameter.constant && !is_constant {
        return Err(Error::invalid_query(format!(
            "Argument {position} to {name} must be a literal or query parameter"
        )));
    }
    if slot.parameter.uncollated && argument.ty.has_collation() {
        return Err(Error::invalid_query(format!(
            "Collation is not allowed on argument {position} (\"und:ci\") of {name}. \
             Use COLLATE(arg, '') to remove collation"
        )));
    }
    Ok(ResolvedArgument::Given { index, ty })
}

fn operator_symbol(name: &str) -> Option<&'static str> {
    Some(match name {
        "$ADD" => "+",
        "$SUBTRACT" | "$NEGATE" => "-",
        "$MULTIPLY" => "*",
        "$DIVIDE" => "/",
        "$CONCAT" => "||",
        "$BIT_AND" => "&",
        "$BIT_OR" => "|",
        "$BIT_XOR" => "^",
        "$BIT_NOT" => "~",
        "$SHIFT_LEFT" => "<<",
        "$SHIFT_RIGHT" => ">>",
        "$LIKE" => "LIKE",
        _ => return None,
    })
}

fn display_name(name: &str) -> &str {
    operator_symbol(name).unwrap_or(name.trim_start_matches('$'))
}

fn no_matching_signature(overloads: &'static Overloads, args: &[Argument]) -> Error {
    let function = overloads.functions[0];
    let (name, is_operator) =
        (display_name(function.name), operator_symbol(function.name).is_some());
    let types = args.iter().map(describe).collect::<Vec<_>>().join(", ");
    let kind = match function.body {
        Body::Scalar(_) if is_operator => "operator",
        Body::Scalar(_) => "function",
        Body::Aggregate(_) => "aggregate function",
        Body::Window(_) => "analytic function",
    };
    let given = match args {
        [] => " with no arguments".to_owned(),
        _ if is_operator => format!(" for argument types: {types}"),
        _ => format!("\n  Argument types: {types}"),
    };
    let mut message = format!("No matching signature for {kind} {name}{given}");
    for signature in &overloads.signatures {
        let shown = match signature.describe_parameters().as_slice() {
            [left, right] if is_operator => format!("{left} {name} {right}"),
            [operand] if is_operator => format!("{name}{operand}"),
            parameters => format!("{name}({})", parameters.join(", ")),
        };
        let reason = match_signature(signature, args).err().unwrap_or_default();
        _ = write!(message, "\n  Signature: {shown}\n    {reason}");
    }
    Error::invalid_query(message)
}
