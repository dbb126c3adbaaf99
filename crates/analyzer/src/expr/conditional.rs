//! `CASE`, and the functions that are plan nodes because they are lazy or act on types.

use collet_plan::{Expr, ExprKind};
use collet_syntax::{Span, ast};
use collet_types::{CompareOp, Result, Type, Value};

use super::predicate::comparison_type;
use super::{Place, no_signature};
use crate::analyzer::Analyzer;
use crate::coerce::{Operand, Origin, common_type};
use crate::error::bail;
use crate::type_name::collation;

pub const SPECIAL_FUNCTIONS: [&str; 9] = [
    "COALESCE",
    "COLLATE",
    "IF",
    "IFERROR",
    "IFNULL",
    "ISERROR",
    "NULLIF",
    "NULLIFERROR",
    "TYPEOF",
];

pub fn or_on_error(attempt: Expr, fallback: Expr) -> Expr {
    let ty = attempt.ty.clone();
    Expr::new(ExprKind::Try { attempt: Box::new(attempt), fallback: Box::new(fallback) }, ty)
}

impl Analyzer<'_> {
    pub(super) fn case(
        &mut self,
        subject: Option<&ast::Expr>,
        branches: &[(ast::Expr, ast::Expr)],
        otherwise: Option<&ast::Expr>,
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        let subject = subject.map(|subject| self.operand(subject, place)).transpose()?;
        let (mut tests, mut results) = (Vec::new(), Vec::new());
        for (test, result) in branches {
            tests.push(self.operand(test, place)?);
            results.push(self.operand(result, place)?);
        }
        let otherwise = self.operands(otherwise, place)?.pop().unwrap_or(Operand::null(span));
        let Some(ty) = common_type(results.iter().chain([&otherwise])) else {
            return Err(no_signature("operator CASE", results.iter().chain([&otherwise]), span));
        };
        let (results, otherwise) = (self.coerce_all(results, &ty)?, self.coerce(otherwise, &ty)?);
        let build =
            |tests: Vec<Expr>| Expr::case(tests.into_iter().zip(results).collect(), otherwise);
        let Some(subject) = subject else {
            if !tests.iter().all(|test| test.coerces_to(&Type::Bool)) {
                return Err(no_signature("operator CASE", &tests, span));
            }
            return self.coerce_all(tests, &Type::Bool).map(build);
        };
        let compared: Vec<&Operand> = std::iter::once(&subject).chain(&tests).collect();
        let ty = comparison_type("CASE", CompareOp::Eq, &compared, span)?;
        let values = self.coerce_all(tests, &ty)?;
        self.bind(subject, |this, subject| {
            let subject = this.coerce(subject, &ty)?;
            let equals = |value| Expr::compare(CompareOp::Eq, subject.clone(), value);
            Ok(build(values.into_iter().map(equals).collect()))
        })
    }

    /// A call of one of [`SPECIAL_FUNCTIONS`].
    pub(super) fn special_call(
        &mut self,
        name: &str,
        args: Vec<Operand>,
        span: Span,
    ) -> Result<Expr> {
        let mismatch = |args: &[Operand]| no_signature(&format!("function {name}"), args, span);
        let is_string = |arg: &Operand| arg.coerces_to(&Type::STRING);
        let common = match (name, args.as_slice()) {
            ("TYPEOF", [value]) => return Ok(Expr::string(value.ty().to_string())),
            ("COLLATE", [text, specification]) if is_string(text) && is_string(specification) => {
                return self.collate(text.clone(), specification);
            }
            ("IF", [test, results @ ..]) if results.len() == 2 && test.coerces_to(&Type::Bool) => {
                common_type(results)
            }
            ("NULLIF", [left, right]) if common_type(&args).is_some() => {
                Some(comparison_type(name, CompareOp::Eq, &[left, right], span)?)
            }
            ("COALESCE", [_, ..])
            | ("IFNULL" | "IFERROR", [_, _])
            | ("ISERROR" | "NULLIFERROR", [_]) => common_type(&args),
            _ => None,
        };
        let ty = common.ok_or_else(|| mismatch(&args))?;
        if matches!(name, "COALESCE" | "IFNULL") {
            return Ok(Expr::new(ExprKind::Coalesce(self.coerce_all(args, &ty)?), ty));
        }
        let mut args = args.into_iter();
        let mut next = |ty: &Type| self.coerce(args.next().unwrap_or(Operand::null(span)), ty);
        Ok(match name {
            "IF" => Expr::case(vec![(next(&Type::Bool)?, next(&ty)?)], next(&ty)?),
            "IFERROR" | "NULLIFERROR" => or_on_error(next(&ty)?, next(&ty)?),
            "ISERROR" => or_on_error(next(&ty)?.null_test(), Expr::null(Type::Bool)).null_test(),
            _ => {
                let (value, unwanted) = (Operand::computed(next(&ty)?, span), next(&ty)?);
                self.bind(value, |_, value| {
                    let test = Expr::compare(CompareOp::Eq, value.expr.clone(), unwanted);
                    Ok(Expr::case(vec![(test, Expr::null(ty))], value.expr))
                })?
            }
        })
    }

    pub fn collate(&self, text: Operand, specification: &Operand) -> Result<Expr> {
        let (Origin::Literal, Some(Value::String(name))) =
            (&specification.origin, specification.expr.as_literal())
        else {
            bail!(specification.span, "The second argument of COLLATE() must be a string literal");
        };
        self.coerce(text, &Type::String(collation(name, specification.span)?))
    }
}
