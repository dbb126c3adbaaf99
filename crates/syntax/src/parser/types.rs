//! Types, and the definitions of columns and fields.

use super::Parser;
use crate::ast::{Constraint, DefaultValue, FieldDefinition, Ident, Literal, TypeKind, TypeName};
use crate::lexer::Kind;
use crate::{Error, Result};

impl Parser<'_> {
    pub(super) fn type_name(&mut self) -> Result<TypeName> {
        self.any_type(false)
    }

    /// The type of a constructor, where the parenthesis that follows holds values.
    pub(super) fn struct_type(&mut self) -> Result<TypeName> {
        let start = self.span();
        let kind = self.type_kind(false)?;
        Ok(TypeName { kind, parameters: Vec::new(), collation: None, span: self.since(start) })
    }

    /// `[name] type`
    pub(super) fn field(&mut self) -> Result<FieldDefinition> {
        let named = self.is_ident(1) || self.is_any(1, &["ARRAY", "STRUCT", "RANGE", "INTERVAL"]);
        let name = if named { Some(self.ident()?) } else { None };
        Ok(plain_field(name, self.type_name()?))
    }

    /// A column with its attributes. Only a top-level column has `keys` to add to.
    pub(super) fn column(&mut self, keys: Option<&mut Vec<Constraint>>) -> Result<FieldDefinition> {
        let name = self.ident()?;
        self.column_schema(name, keys)
    }

    /// What follows the name of a column.
    pub(super) fn column_schema(
        &mut self,
        name: Ident,
        mut keys: Option<&mut Vec<Constraint>>,
    ) -> Result<FieldDefinition> {
        let mut column = plain_field(Some(name.clone()), self.any_type(true)?);
        loop {
            if !column.not_null && self.eat_phrase(&["NOT", "NULL"])? {
                column.not_null = true;
            } else if column.default.is_none() && self.eat("DEFAULT") {
                column.default = Some(self.default_value()?);
            } else if column.options.is_empty() && self.at("OPTIONS") {
                column.options = self.options()?;
            } else if self.at("GENERATED") {
                return Err(Error::not_implemented("A generated column", self.span()));
            } else if let Some(keys) = &mut keys
                && let Some(key) = self.column_key(&name)?
            {
                keys.push(key);
            } else {
                return Ok(column);
            }
        }
    }

    pub(super) fn default_value(&mut self) -> Result<DefaultValue> {
        let (expr, span) = self.spanned(Self::expr)?;
        Ok(DefaultValue { expr, sql: span.text(self.sql).to_owned() })
    }

    fn any_type(&mut self, in_table: bool) -> Result<TypeName> {
        self.nested(|parser| {
            let start = parser.span();
            let kind = parser.type_kind(in_table)?;
            let parameters = if parser.at("(") {
                parser.list_in_parens(Self::type_parameter)?
            } else {
                Vec::new()
            };
            let collation = parser.clause(&["COLLATE"], Self::string)?;
            Ok(TypeName { kind, parameters, collation, span: parser.since(start) })
        })
    }

    fn type_kind(&mut self, in_table: bool) -> Result<TypeKind> {
        if self.eat("STRUCT") {
            if self.eat("<>") {
                return Ok(TypeKind::Struct(Vec::new()));
            }
            self.expect("<")?;
            let field =
                |parser: &mut Self| if in_table { parser.column(None) } else { parser.field() };
            Ok(TypeKind::Struct(self.list_until(">", field)?))
        } else if self.eat("ARRAY") {
            self.element_type(in_table).map(TypeKind::Array)
        } else if self.eat("RANGE") {
            self.element_type(false).map(TypeKind::Range)
        } else if self.at("INTERVAL") {
            self.word().map(TypeKind::Named)
        } else {
            self.ident().map(TypeKind::Named)
        }
    }

    /// `<type>`
    pub(super) fn element_type(&mut self, in_table: bool) -> Result<Box<TypeName>> {
        self.expect("<")?;
        let element = self.any_type(in_table)?;
        // A stored array never has a NULL element, so saying so changes nothing.
        if in_table {
            self.eat_phrase(&["NOT", "NULL"])?;
        }
        self.expect(">")?;
        Ok(Box::new(element))
    }

    fn type_parameter(&mut self) -> Result<u64> {
        if self.kind() == Kind::Integer
            && let Literal::Int(value) = self.number()?
        {
            return Ok(value.unsigned_abs());
        }
        Err(self.unexpected())
    }
}

fn plain_field(name: Option<Ident>, ty: TypeName) -> FieldDefinition {
    FieldDefinition { name, ty, not_null: false, default: None, options: Vec::new() }
}
