//! The attribute that declares a built-in function. `collet_functions` documents its use.

mod declaration;
mod kernel;

use proc_macro::TokenStream;
use syn::{ItemFn, parse_macro_input};

/// Registers a Rust function as the body of one or more SQL signatures.
#[proc_macro_attribute]
pub fn builtin(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let declaration = parse_macro_input!(attribute as declaration::Declaration);
    let body = parse_macro_input!(item as ItemFn);
    let registrations = declaration
        .instances()
        .into_iter()
        .map(|instance| kernel::register(&declaration, &instance, &body.sig));
    quote::quote!(#body #(#registrations)*).into()
}
