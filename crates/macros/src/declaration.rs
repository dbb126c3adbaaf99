//! Parses the arguments of `#[builtin(...)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, Ident, LitStr, Token, bracketed};

#[derive(Default)]
pub struct Declaration {
    signatures: Vec<String>,
    /// From `for T in [INT64, FLOAT64]`: the variable, and each SQL type with its Rust type.
    variable: Option<(Ident, Vec<(String, TokenStream)>)>,
    pub inline: bool,
    pub raw: bool,
    pub fast: Option<Expr>,
    /// Calls of `Function`'s builder methods.
    pub settings: Vec<TokenStream>,
}

/// Signatures that share one kernel.
pub struct Instance {
    pub signatures: Vec<String>,
    /// The variable, and the Rust type that it stands for.
    pub variable: Option<(Ident, TokenStream)>,
}

impl Parse for Declaration {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let mut declaration = Declaration::default();
        while !input.is_empty() {
            if input.peek(LitStr) {
                declaration.add_signature(&input.parse()?)?;
            } else if input.parse::<Option<Token![for]>>()?.is_some() {
                declaration.variable = Some(parse_variable(input)?);
            } else {
                declaration.parse_option(input)?;
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        if declaration.signatures.is_empty() {
            return Err(input.error("expected a signature"));
        }
        Ok(declaration)
    }
}

impl Declaration {
    fn add_signature(&mut self, literal: &LitStr) -> syn::Result<()> {
        let text = literal.value();
        let (names, rest) =
            text.split_once('(').ok_or_else(|| Error::new(literal.span(), "expected `NAME(`"))?;
        self.signatures.extend(names.split('|').map(|name| format!("{name}({rest}")));
        Ok(())
    }

    fn parse_option(&mut self, input: ParseStream<'_>) -> syn::Result<()> {
        let name: Ident = input.parse()?;
        let value = || input.parse::<Token![=]>().and_then(|_| input.parse::<Expr>());
        match name.to_string().as_str() {
            "inline" => self.inline = true,
            "raw" => self.raw = true,
            "fast" => self.fast = Some(value()?),
            "strict" => self.settings.push(quote!(.strict(true))),
            "infallible" => self.settings.push(quote!(.can_fail(false))),
            "stable" | "volatile" => self.settings.push(quote!(.#name())),
            "check" | "fails_with" => {
                let hook = value()?;
                self.settings.push(quote!(.#name(#hook)));
            }
            _ => return Err(Error::new(name.span(), "unknown option")),
        }
        Ok(())
    }

    pub fn instances(&self) -> Vec<Instance> {
        let Some((variable, types)) = &self.variable else {
            return vec![Instance { signatures: self.signatures.clone(), variable: None }];
        };
        let word = variable.to_string();
        let instance = |(sql, rust): &(String, TokenStream)| Instance {
            signatures: self.signatures.iter().map(|text| replace_word(text, &word, sql)).collect(),
            variable: Some((variable.clone(), rust.clone())),
        };
        types.iter().map(instance).collect()
    }
}

fn parse_variable(input: ParseStream<'_>) -> syn::Result<(Ident, Vec<(String, TokenStream)>)> {
    let variable = input.parse()?;
    input.parse::<Token![in]>()?;
    let list;
    bracketed!(list in input);
    let names = Punctuated::<Ident, Token![,]>::parse_terminated(&list)?;
    let types = names.iter().map(|name| Ok((name.to_string(), rust_type(name)?)));
    Ok((variable, types.collect::<syn::Result<_>>()?))
}

fn rust_type(name: &Ident) -> syn::Result<TokenStream> {
    Ok(match name.to_string().as_str() {
        "BOOL" => quote!(bool),
        "INT64" => quote!(i64),
        "FLOAT64" => quote!(f64),
        "STRING" | "JSON" => quote!(str),
        "BYTES" => quote!([u8]),
        "NUMERIC" => quote!(::collet_types::Numeric),
        "BIGNUMERIC" => quote!(::collet_types::BigNumeric),
        "DATE" => quote!(::collet_types::Date),
        "TIME" => quote!(::collet_types::Time),
        "DATETIME" => quote!(::collet_types::DateTime),
        "TIMESTAMP" => quote!(::collet_types::Timestamp),
        "INTERVAL" => quote!(::collet_types::Interval),
        _ => return Err(Error::new(name.span(), "expected a scalar SQL type")),
    })
}

fn replace_word(text: &str, word: &str, replacement: &str) -> String {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    text.split_inclusive(is_separator)
        .map(|piece| match piece.trim_end_matches(is_separator) == word {
            true => piece.replacen(word, replacement, 1),
            false => piece.to_owned(),
        })
        .collect()
}
