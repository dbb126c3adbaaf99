//! Matches a call's arguments to one signature: places them, binds templates, and finds the cost.

use collet_types::{Collation, StructField, Type, can_cast};

use crate::coercion::{add_collation, width};
use crate::signature::{Constraint, Parameter, Pattern, Signature, template_label};
use crate::{Argument, coerces, supertype};

/// Why a signature does not match, in the words of BigQuery's message.
type Mismatch = String;

pub(crate) struct Match {
    /// In the kernel's order.
    pub slots: Vec<Slot>,
    pub return_type: Type,
    /// The count and the distance of coercions: of non-literals, then of literals.
    pub cost: [(usize, usize); 2],
}

pub(crate) struct Slot {
    pub parameter: &'static Parameter,
    /// `None` where the default applies.
    pub argument: Option<usize>,
    pub ty: Type,
}

/// A parameter, and the index of its argument.
type Place = (&'static Parameter, Option<usize>);

pub(crate) fn match_signature(
    signature: &'static Signature,
    args: &[Argument],
) -> Result<Match, Mismatch> {
    let places = place_arguments(signature, args)?;
    let mut bindings = bind_templates(&places, args)?;
    let mut cost = [(0, 0); 2];
    let mut slots = Vec::with_capacity(places.len());
    for (parameter, index) in places {
        let pattern = &parameter.pattern;
        let mut ty = bindings.instantiate(pattern);
        if let Some(index) = index {
            let argument = &args[index];
            ty = target_type(parameter, ty, argument, args).ok_or_else(|| {
                let (position, from) = (index + 1, describe(argument));
                format!(
                    "Argument {position}: Unable to coerce type {from} to expected type {pattern}"
                )
            })?;
            if !argument.untyped && argument.date_part.is_none() && !argument.ty.is_equivalent(&ty)
            {
                let (count, distance) = &mut cost[usize::from(argument.is_plain_literal())];
                *count += 1;
                *distance += match argument.ty {
                    Type::String(_) => 1,
                    _ => width(&ty).abs_diff(width(&argument.ty)),
                };
            }
            if ty.has_collation() && matches!(innermost(pattern), Pattern::Scalar(_)) {
                bindings.collation = Collation::CaseInsensitive;
            }
        }
        slots.push(Slot { parameter, argument: index, ty });
    }
    Ok(Match { slots, return_type: bindings.instantiate(&signature.result), cost })
}

/// An argument's type as error messages show it.
pub(crate) fn describe(argument: &Argument) -> String {
    match argument.date_part {
        Some(_) => Pattern::DatePart.to_string(),
        None if argument.is_untyped_null() => "NULL".to_owned(),
        None => argument.ty.to_string(),
    }
}

fn place_arguments(
    signature: &'static Signature,
    args: &[Argument],
) -> Result<Vec<Place>, Mismatch> {
    let Signature { parameters, repeated, .. } = signature;
    let positional = args.iter().take_while(|argument| argument.name.is_none()).count();
    let single = || parameters[..repeated.start].iter().chain(&parameters[repeated.end..]);
    let required = single().filter(|parameter| !parameter.optional).count();
    let found = arguments(args.len());
    if args.len() < required {
        return Err(format!("Signature requires at least {}, found {found}", arguments(required)));
    }
    let repeats = positional.saturating_sub(required).checked_div(repeated.len()).unwrap_or(0);
    let mut places: Vec<Place> = parameters[..repeated.start]
        .iter()
        .chain(parameters[repeated.clone()].iter().cycle().take(repeats * repeated.len()))
        .chain(&parameters[repeated.end..])
        .map(|parameter| (parameter, None))
        .collect();
    let capacity = places.iter().filter(|(parameter, _)| !parameter.only_by_name).count();
    if positional > capacity {
        return Err(match repeated.len() {
            0 => format!("Signature accepts at most {}, found {found}", arguments(capacity)),
            group => format!("Repeated arguments must come in groups of {group}"),
        });
    }
    for (index, argument) in args.iter().enumerate() {
        let Some(name) = &argument.name else {
            if index >= positional {
                return Err("Positional arguments cannot follow named arguments".to_owned());
            }
            places[index].1 = Some(index);
            continue;
        };
        let is_named =
            |place: &&mut Place| place.0.name.is_some_and(|n| n.eq_ignore_ascii_case(name));
        let Some((_, place)) = places.iter_mut().find(is_named) else {
            return Err(format!("Named argument `{name}` does not exist in signature"));
        };
        if place.replace(index).is_some() {
            return Err(format!("Named argument `{name}` is provided more than once"));
        }
    }
    if let Some(at) = places.iter().position(|(each, index)| index.is_none() && !each.optional) {
        return Err(format!("Required argument {} is not provided", at + 1));
    }
    places.retain(|(parameter, index)| index.is_some() || parameter.default.is_some());
    Ok(places)
}

fn arguments(count: usize) -> String {
    format!("{count} argument{}", if count == 1 { "" } else { "s" })
}

struct Bindings {
    templates: Vec<(&'static str, Type)>,
    collation: Collation,
}

impl Bindings {
    fn instantiate(&self, pattern: &Pattern) -> Type {
        match pattern {
            Pattern::Scalar(ty) => ty.clone(),
            Pattern::CollatedString => Type::String(self.collation),
            Pattern::Template(name, _) => {
                let bound = self.templates.iter().find(|(template, _)| template == name);
                bound.map_or(Type::Int64, |(_, ty)| ty.clone())
            }
            Pattern::Any => Type::Int64,
            Pattern::DatePart => Type::STRING,
            Pattern::Array(element) => Type::array(self.instantiate(element)),
            Pattern::Range(element) => Type::range(match self.instantiate(element) {
                // Only a bare NULL leaves it unbound, and there is no RANGE<INT64>.
                Type::Int64 => Type::Date,
                bound => bound,
            }),
            Pattern::Struct(fields) => Type::structure(
                fields.iter().map(|(name, field)| StructField::new(*name, self.instantiate(field))),
            ),
        }
    }
}

fn innermost(pattern: &Pattern) -> &Pattern {
    match pattern {
        Pattern::Array(element) | Pattern::Range(element) => innermost(element),
        _ => pattern,
    }
}

fn bind_templates(places: &[Place], args: &[Argument]) -> Result<Bindings, Mismatch> {
    let mut templates = Vec::new();
    for name in ["T", "U"] {
        let (mut inputs, mut constraints) = (Vec::new(), Vec::<Constraint>::new());
        for (parameter, index) in places {
            let Pattern::Template(template, constraint) = innermost(&parameter.pattern) else {
                continue;
            };
            let Some(argument) = index.map(|index| &args[index]).filter(|_| *template == name)
            else {
                continue;
            };
            constraints.extend(*constraint);
            match (&parameter.pattern, &argument.ty) {
                (Pattern::Template(..), _) => inputs.push(argument.clone()),
                (Pattern::Array(_), Type::Array(element))
                | (Pattern::Range(_), Type::Range(element))
                    if !argument.untyped =>
                {
                    inputs.push(Argument::of_type(Type::clone(element)));
                }
                _ => {}
            }
        }
        if inputs.is_empty() {
            continue;
        }
        let label = template_label(name);
        let ty = supertype(&inputs).ok_or_else(|| {
            let mut types: Vec<_> = inputs.iter().map(describe).collect();
            types.sort();
            types.dedup();
            format!(
                "Unable to find common supertype for templated argument <{label}>\n      \
                 Input types for <{label}>: {{{}}}",
                types.join(", ")
            )
        })?;

        if let Some(constraint) = constraints.iter().find(|each| !(each.holds)(&ty)) {
            let ability = constraint.ability;
            return Err(format!("<{label}> must be a type that allows {ability}; found {ty}"));
        }
        templates.push((name, ty));
    }
    Ok(Bindings { templates, collation: Collation::Binary })
}

/// The type that `argument` takes at a parameter whose pattern instantiates to `ty`.
fn target_type(
    parameter: &Parameter,
    ty: Type,
    argument: &Argument,
    all: &[Argument],
) -> Option<Type> {
    let pattern = &parameter.pattern;
    if matches!(pattern, Pattern::DatePart) || argument.date_part.is_some() {
        return (matches!(pattern, Pattern::DatePart) && argument.date_part.is_some())
            .then_some(ty);
    }
    let is_decimal = argument.untyped || matches!(argument.ty, Type::Numeric | Type::BigNumeric);
    if parameter.only_decimals && !is_decimal {
        return None;
    }
    match (pattern, innermost(pattern), &argument.ty) {
        (Pattern::Any, ..)
        | (Pattern::Array(_), Pattern::Any, Type::Array(_))
        | (Pattern::Range(_), Pattern::Any, Type::Range(_)) => Some(argument.ty.clone()),
        (Pattern::Scalar(Type::Numeric | Type::BigNumeric), ..)
            if !all.iter().any(|each| each.ty == ty) =>
        {
            None
        }
        (.., from) if parameter.casts && *from != Type::Bytes && can_cast(from, &ty) => {
            Some(add_collation(&ty, from))
        }
        _ => coerces(argument, &ty).then(|| add_collation(&ty, &argument.ty)),
    }
}
