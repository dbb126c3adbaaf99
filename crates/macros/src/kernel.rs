//! Generates the kernel that joins a Rust function to the shared loops, and registers it.

use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{FnArg, ReturnType, Signature, Type};

use crate::declaration::{Declaration, Instance};

pub fn register(declaration: &Declaration, instance: &Instance, body: &Signature) -> TokenStream {
    let name = &body.ident;
    let alias = instance.variable.iter().map(|(variable, rust)| quote!(type #variable = #rust;));
    let (alias, callee) = match &instance.variable {
        Some((variable, _)) if body.generics.type_params().next().is_some() => {
            (quote!(#(#alias)*), quote!(#name::<#variable>))
        }
        _ => (quote!(), quote!(#name)),
    };
    let (general, inferred) = match declaration.raw {
        true => (quote!(#callee(call)), quote!()),
        false => row_kernel(&callee, body),
    };
    let inline = declaration.inline.then(|| inline_kernel(&callee, body));
    let fast = declaration.fast.iter().map(|fast| quote!((#fast)(call))).chain(inline);
    let settings = &declaration.settings;
    let settings = quote!(#inferred #(#settings)*);
    let signatures = &instance.signatures;
    quote! {
        const _: () = {
            use ::collet_functions as __f;
            #alias
            fn __kernel(call: &__f::Call<'_>) -> ::collet_types::Result<::arrow::array::ArrayRef> {
                #(if let Some(array) = #fast { return Ok(array); })*
                #general
            }
            #(__f::register! {
                __f::Function::new(#signatures, __f::Body::Scalar(__kernel)) #settings
            })*
        };
    }
}

/// The kernel's code, and the settings that follow from the function's Rust types.
fn row_kernel(callee: &TokenStream, body: &Signature) -> (TokenStream, TokenStream) {
    let (mut setup, mut inputs, mut types) = (Vec::new(), Vec::new(), Vec::new());
    let mut push = quote!(__f::Ret::push_to(value, out));
    for ty in parameter_types(body) {
        inputs.push(match (ty, last_name(ty).as_str()) {
            (_, "Call") => quote!(call),
            (_, "Context") => quote!(call.context),
            (_, "Collation") => {
                setup.push(quote!(let collation = call.collation();));
                quote!(collation)
            }
            (Type::Reference(reference), _) if reference.mutability.is_some() => {
                setup.push(quote!(let mut scratch = Default::default();));
                push = quote!(__f::Writer::push_written(&scratch, value, out));
                quote!(__f::Writer::reset(&mut scratch))
            }
            _ => {
                let (index, ty) = (types.len(), erase_lifetimes(ty.to_token_stream()));
                let reader = format_ident!("argument{index}");
                setup.push(quote!(let mut #reader = __f::Reader::<#ty>::new(call, #index)?;));
                types.push(quote!(<#ty as __f::Arg>));
                quote!(#reader.get(row)?)
            }
        });
    }
    let fails = is_result(body);
    let unwrap = fails.then(|| quote!(?));
    let kernel = quote! {
        #(#setup)*
        __f::each_row(call, &[#(#types::RECEIVES_NULL),*], &mut |row, out| {
            let value = #callee(#(#inputs),*) #unwrap;
            #push;
            Ok(())
        })
    };
    let positions = 0..types.len();
    let only_preparation_fails = (!fails && !types.is_empty()).then(|| {
        quote!(.fails_with(|constants| {
            #(#types::can_fail_on(constants.get(#positions).copied().flatten()))||*
        }))
    });
    let settings = quote! {
        .strict(true #(&& !#types::RECEIVES_NULL)*)
        .can_fail(#fails #(|| #types::CAN_FAIL)*)
        #only_preparation_fails
    };
    (kernel, settings)
}

/// An expression for the result of the tight loop, which is `None` if a row needs the general one.
fn inline_kernel(callee: &TokenStream, body: &Signature) -> TokenStream {
    let (map, names) = match body.inputs.len() {
        1 => (quote!(map_unary), quote!(a)),
        _ => (quote!(map_binary), quote!(a, b)),
    };
    let value = match result_name(body).as_str() {
        _ if is_result(body) => quote!(#callee(#names).ok()),
        "Option" => quote!(#callee(#names)),
        _ => quote!(Some(#callee(#names))),
    };
    quote!(__f::#map(call, #[inline(always)] |#names| #value))
}

fn parameter_types(body: &Signature) -> impl Iterator<Item = &Type> {
    body.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(parameter) => Some(&*parameter.ty),
        FnArg::Receiver(_) => None,
    })
}

fn is_result(body: &Signature) -> bool {
    result_name(body).ends_with("Result")
}

fn result_name(body: &Signature) -> String {
    match &body.output {
        ReturnType::Type(_, ty) => last_name(ty),
        ReturnType::Default => String::new(),
    }
}

/// `Call` for `&collet_functions::Call<'_>`.
fn last_name(ty: &Type) -> String {
    match ty {
        Type::Reference(reference) => last_name(&reference.elem),
        Type::Group(group) => last_name(&group.elem),
        Type::Path(path) => {
            path.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default()
        }
        _ => String::new(),
    }
}

/// Makes every lifetime `'static`, since the function's own are not in the kernel's scope.
fn erase_lifetimes(tokens: TokenStream) -> TokenStream {
    let mut follows_quote = false;
    let erase = |token| {
        let is_quote = matches!(&token, TokenTree::Punct(punct) if punct.as_char() == '\'');
        match (std::mem::replace(&mut follows_quote, is_quote), token) {
            (true, name) => Ident::new("static", name.span()).into(),
            (_, TokenTree::Group(group)) => {
                Group::new(group.delimiter(), erase_lifetimes(group.stream())).into()
            }
            (_, token) => token,
        }
    };
    tokens.into_iter().map(erase).collect()
}
